package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestToolIsListedExactlyWhenItsCallPassesTheGate(t *testing.T) {
	s := newERPFixture(t, setup{})
	sample, err := adapters.Load("sample")
	testenv.RequireNoError(t, err)
	random, names := rand.New(rand.NewPCG(1, 2)), config.SortedKeys(sample.Tools)
	roles := []string{"viewer", "clerk", "controller"}
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	anyTool := func() *adapters.Tool { return sample.Tools[pick(names...)] }
	condition := func() string {
		return pick("", "", "not ") + pick(
			fmt.Sprintf("input.tool.name == %q", pick(anyTool().Name, "get_budget")),
			fmt.Sprintf("input.tool.name in {%q, %q}", anyTool().Name, anyTool().Name),
			fmt.Sprintf("input.tool.module == %q", anyTool().Module),
			fmt.Sprintf("input.tool.effect == %q", anyTool().Effect),
			fmt.Sprintf("%q in input.caller.roles", pick(roles...)),
			fmt.Sprintf("%q in input.caller.permissions", anyTool().Permission),
			`input.org.id == "globex"`, `input.caller.kind == "key"`, "input.tool.name in chosen",
			"1 / (count(input.tool.name) - 13) > 1", // fails for a name of that length
		)
	}
	s.enableOrgAccess("globex")
	s.mustRunCommand("org", "set", "acme", "--default-send=true")
	callers := []*agent{s.clerk, s.newAgent("acme", "viewer", "viewer"), s.newAgent("globex", "controller", "chief"), s.createUser("clerk@example.com", "acme", "clerk").connect("acme")}
	start, _, _ := strings.Cut(readFile(t, s.config), "roles:")
	_, limits, _ := strings.Cut(readFile(t, s.config), "rate_limits:")
	outcomes := map[string]int{}
	for round := range 15 {
		settings := []byte(start + "roles:\n")
		for i, role := range roles {
			var grants []string
			for range random.IntN(12) {
				grants = append(grants, anyTool().Permission)
			}
			settings = fmt.Appendf(settings, "  %s: {inherits: [%s], grants: [%s]}\n", role, pick(append(roles[:i:i], "")...), strings.Join(grants, ", "))
		}
		policy := fmt.Appendf(nil, "chosen := [%q, %q]\n", anyTool().Name, anyTool().Name)
		for i := range random.IntN(5) {
			policy = fmt.Appendf(policy, "forbid contains \"Rule %d.\" if { %s; %s }\n", i, condition(), condition())
		}
		// Both files are in place before the reload that is waited for.
		s.signal(syscall.SIGSTOP)
		s.writeFile("countersign.yaml", string(settings)+"rate_limits:"+limits)
		s.writeFile(policyFile, buildPolicy(fmt.Sprintf("%s# %d", policy, round)))
		before := strings.Count(s.log.String(), `"reloaded"`)
		s.signal(syscall.SIGCONT)
		waitUntil(t, "the server reloads", func() bool { return strings.Count(s.log.String(), `"reloaded"`) > before })
		for i, caller := range callers {
			listed := strings.Fields(caller.toolNames())
			for _, name := range append(names, "get_budget") {
				// The check of the arguments comes right after the gate.
				outcome := caller.call(name, `{"unknown":1}`).outcome()
				outcomes[outcome]++
				if (outcome == "invalid_arguments") != slices.Contains(listed, name) {
					t.Fatalf("caller %d gets %s for %s, and lists %v\n%s\n%s", i, outcome, name, listed, settings, policy)
				}
			}
		}
	}
	if counts, _ := json.Marshal(outcomes); len(outcomes) != 3 || outcomes["denied"] == 0 {
		t.Errorf("the calls should pass, be forbidden and meet a failing rule: %s", counts)
	}
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
}
