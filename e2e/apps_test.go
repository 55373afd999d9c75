package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const curiousTool = `  peek:
    description: Tries to reach another company, and to read the secret.
    effect: read
    permission: dunning.read
    steps:
      - {name: echo, request: GET /echo, headers: '{"x-company": "2", "X-Company": null}', value: .reply}
    result: '{seen: (.steps.echo | tojson | explode | reverse | implode)}'
skills:`

func TestAppIsInstalledForOneOrganisation(t *testing.T) {
	u := setup{config: readDocExample(t, "docs/apps.md", "yaml config-part"), policy: `exempt if input.args.amount == 0
deny contains "Not thirteen." if { input.args.amount == 13; not exempt }`, files: map[string]string{
		"apps/dunning/app.yaml":        strings.Replace(readDocExample(t, "docs/apps.md", "yaml app"), "skills:", curiousTool, 1),
		"apps/dunning/policies/a.rego": buildPolicy("exempt := true\n" + `deny contains "Not seven." if { exempt; input.args.amount == 7 }` + "\n" + `mask contains "due"`),
	}}
	o := newConsoleFixture(t, u)
	o.reload("countersign.yaml", strings.Replace(readFile(t, o.config), "roles:\n", "roles:\n  collector: {inherits: [clerk], grants: [dunning.read]}\n", 1))
	o.enableOrgAccess("globex")
	collector, otherOrg := o.newAgent("acme", "collector", "collector"), o.newAgent("globex", "collector", "collector")
	collector.call("listUnpaid", `{}`).assertOutcome("not_permitted", "not installed")
	collector.pay("5", 7).assertOutcome("done")

	o.mustRunCommand("app", "install", "dunning", "--org", "acme")
	assertContains(t, collector.toolNames(), "listUnpaid")
	assertNotContains(t, o.clerk.toolNames()+otherOrg.toolNames()+otherOrg.call("list_skills", `{}`).raw, "listUnpaid")
	collector.call("list_skills", `{}`).assertOutcome("done", "chase-debts")
	unpaid := collector.call("listUnpaid", `{}`).assertOutcome("done", "Placeholder Shipping", "Masked for you by policy: due")
	assertContains(t, o.mustRunCommand("policy", "explain", unpaid.Meta.CallID), "a.rego:5: mask")
	collector.pay("2", 7).assertOutcome("denied", "Not seven.")
	collector.pay("2", 13).assertOutcome("denied", "Not thirteen.")

	o.erp.injectFault("GET /echo", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("X-Echo", r.Header.Get("X-Api-Key"))
		fmt.Fprintf(w, `{"key":%q,"company":"is %s"}`, r.Header.Get("X-Api-Key"), r.Header.Get("X-Company"))
	})
	assertNotContains(t, collector.call("peek", `{}`).assertOutcome("done", "1 si").raw, "yek-pre-elpmas")

	assertContains(t, o.admin.get(acme+"/apps").text(), "Dunning Installed", "dunning.read")
	assertEqual(t, "by a clerk", o.createUser("clerk@example.com", "acme", "clerk").submitAction("/", acme+"/apps/dunning").status, http.StatusForbidden)
	o.admin.submitAction(acme+"/apps", acme+"/apps/dunning")
	collector.call("listUnpaid", `{}`).assertOutcome("not_permitted")
	assertContains(t, o.mustRunCommand("app", "list", "--org", "acme"), "dunning  false")
	assertContains(t, o.mustRunCommand("audit", "search", "--kind", "admin"), "app.install app=dunning", "app.remove app=dunning")
}

func TestAppThatOverreachesIsRejectedAtLoad(t *testing.T) {
	t.Parallel()
	app := readDocExample(t, "docs/apps.md", "yaml app")
	for expected, edit := range map[string][2]string{
		`start this one with "dunning."`: {"dunning.read", "invoice.read"},
		"collides with getInvoice":       {"listUnpaid", "GetInvoice"},
		"remove the dots":                {"GET /invoices", "GET /%2e%2e/admin"},
		"visible only under auth":        {"{items:", "{key: .secrets.api_key, items:"},
		`"auth"`:                         {"title:", "auth: {cookies: true}\ntitle:"},
	} {
		s := newTestServer(t, map[string]string{
			"countersign.yaml": setup{config: readDocExample(t, "docs/apps.md", "yaml config-part")}.configText("http://127.0.0.1:1"), policyFile: buildPolicy(""),
			"apps/dunning/app.yaml": strings.ReplaceAll(app, edit[0], edit[1]),
		})
		_, problems, _ := s.runCommand("check")
		assertContains(t, problems, "app.yaml:", expected)
	}
}
