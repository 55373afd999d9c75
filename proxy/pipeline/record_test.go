package pipeline

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/snapshot"
)

func TestSelectAuditOrg(t *testing.T) {
	key := identity.Caller{Kind: identity.KindKey}
	singleOrg, allOrgs := identity.Caller{Kind: identity.KindPerson}, identity.Caller{Kind: identity.KindPerson, AllOrgs: true}
	for name, test := range map[string]struct {
		caller               identity.Caller
		tool, unenteredOrg   string
		isNamed, isValidated bool
		expected             string
	}{
		"key":                           {caller: key, tool: "execute", expected: "acme"},
		"single organisation":           {caller: singleOrg, tool: "getInvoice", expected: "acme"},
		"names a foreign organisation":  {caller: singleOrg, tool: "getInvoice", unenteredOrg: "globex"},
		"entered organisation":          {caller: allOrgs, tool: "recordPayment", isNamed: true, expected: "acme"},
		"valid read in the active one":  {caller: allOrgs, tool: "getInvoice", isValidated: true, expected: "acme"},
		"rejected before validation":    {caller: allOrgs, tool: "recordPayment"},
		"script":                        {caller: allOrgs, tool: "execute", isNamed: true, isValidated: true},
		"search across organisations":   {caller: allOrgs, tool: "search_tools", isValidated: true},
		"tool about the user's account": {caller: allOrgs, tool: "list_connections", isValidated: true},
	} {
		test.caller.Org = "acme"
		rc := RequestContext{Caller: test.caller, Org: &snapshot.Org{}}
		record := newCallRecord(rc, Request{Tool: test.tool, Arguments: map[string]any{adapters.ArgOrg: test.unenteredOrg}})
		record.target.isOrgNamed = test.isNamed
		if test.isValidated {
			record.arguments.values = map[string]any{}
		}
		if actual := record.selectAuditOrg(); actual != test.expected {
			t.Errorf("%s: actual %q, expected %q", name, actual, test.expected)
		}
	}
}

func TestUnvalidatedArgumentsAreTruncatedInTheAuditRecord(t *testing.T) {
	oversized := strings.Repeat("a", 2*maxUnvalidatedBytes)
	record := newCallRecord(RequestContext{}, Request{Arguments: oversized, Size: len(oversized)})
	if actual := record.getAuditArguments(); actual != oversized[:maxUnvalidatedBytes]+"…" {
		t.Errorf("actual %d bytes, expected %d and an ellipsis", len(fmt.Sprint(actual)), maxUnvalidatedBytes)
	}
}

func TestAnUnexpectedErrorFailsClosed(t *testing.T) {
	failure := AsCallError(errors.New("secret detail"))
	if failure.Reason != Denied || strings.Contains(failure.Text(), "secret detail") {
		t.Errorf("actual %q", failure.Text())
	}
}
