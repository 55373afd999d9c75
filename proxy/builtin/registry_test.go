package builtin

import (
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

func TestEachContractHasAnImplementation(t *testing.T) {
	contracts, implementations := adapters.BuiltInTools(), new(Registry).ListTools()
	if len(implementations) != len(contracts) {
		t.Errorf("%d implementations for %d contracts", len(implementations), len(contracts))
	}
	for name, contract := range contracts {
		if tool := implementations[name]; tool.Run == nil || (tool.Unwrap != nil) != contract.IsWrapper {
			t.Errorf("%s: Run is missing, or Unwrap disagrees with the contract", name)
		}
	}
}
