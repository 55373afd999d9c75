package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestAnonymousClientGetsTheChallenge(t *testing.T) {
	s := newERPFixture(t, setup{})
	for key, challenge := range map[string]string{"": "Bearer", "csk_wrong": "invalid_token", strings.ToUpper(s.clerk.key): "invalid_token"} {
		actual := (&agent{testServer: s.testServer, key: key}).post(listBody)
		assertEqual(t, "status and code", [2]int{actual.status, actual.Error.Code}, [2]int{http.StatusUnauthorized, -31401})
		assertContains(t, actual.header.Get("WWW-Authenticate"), challenge)
	}
	assertEqual(t, "the ledger holds a key", strings.Contains(s.readStoredData(), s.clerk.key[4:]), false)
}

func TestKeyExpires(t *testing.T) {
	s := newERPFixture(t, setup{})
	brief := s.newAgent("acme", "viewer", "brief", "--expires", "4s")
	assertEqual(t, "at first", brief.post(listBody).status, http.StatusOK)
	waitUntil(t, "the key expires", func() bool { return brief.post(listBody).status == http.StatusUnauthorized })
}

func TestAccessSettings(t *testing.T) {
	s := newERPFixture(t, setup{})
	clerk := s.newAgent("globex", "controller", "clerk")
	for _, body := range []string{listBody, callBody("getInvoice", `{"id":"6"}`), callBody("get_budget", `{}`)} {
		actual := clerk.post(body)
		assertEqual(t, "a new organisation", [2]int{actual.status, actual.Error.Code}, [2]int{http.StatusForbidden, -31403})
		assertContains(t, actual.Error.Message, "countersign org set globex", "--default-access=true")
	}
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
	assertEqual(t, "audited", s.readAuditRecords("call")[0].Reason, "not_permitted")

	s.mustRunCommand("org", "set", "globex", "--default-access=true", "--default-send=true")
	assertNotContains(t, clerk.toolNames(), "sendInvoice")
	clerk.call("sendInvoice", `{"id":"6"}`).assertOutcome("not_permitted")
	clerk.call("getInvoice", `{"id":"6"}`).assertOutcome("done", "globex (globex)")
	clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("denied", "no such invoice")

	s.mustRunCommand("org", "set", "globex", "--blocked=true")
	assertContains(t, clerk.post(listBody).Error.Message, "--blocked=false")
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
}

func TestListHoldsExactlyWhatPassesTheGate(t *testing.T) {
	s := newERPFixture(t, setup{policy: `forbid contains "No deals." if { startswith(input.tool.permission, "deal."); input.caller.name != "controller" }`})
	controller := s.newAgent("acme", "controller", "controller")
	all := append(strings.Fields(controller.toolNames()), "sendInvoice")
	for _, caller := range []*agent{s.newAgent("acme", "viewer", "viewer"), s.clerk, controller} {
		listed := strings.Fields(caller.toolNames())
		for _, tool := range all {
			passes := caller.call(tool, `{"nonsense":1}`).outcome() != "not_permitted"
			assertEqual(t, tool+" is listed", slices.Contains(listed, tool), passes)
		}
	}
	assertEqual(t, "the clerk's", s.clerk.toolNames() == controller.toolNames(), false)
}
