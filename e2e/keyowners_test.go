package e2e

import (
	"strings"
	"testing"
)

// newControlledShop starts a shop with the two controls that compare the caller with earlier writers.
func newControlledShop(t *testing.T) *erpFixture {
	t.Helper()
	t.Parallel()
	s := prepareERPFixture(t, setup{files: map[string]string{"policies/controls/data.yaml": "creator_may_not_approve: true\nbank_details_hold: true\n"}})
	s.writeFile("countersign.yaml", strings.Replace(readFile(t, s.config), "deal.move]", "deal.move, contact.bank]", 1))
	s.start()
	return s
}

func TestOwnerlessKeysAreOneActorInTheControls(t *testing.T) {
	s := newControlledShop(t)
	second := s.newAgent("acme", "clerk", "second")
	person := s.createUser("person@example.com", "acme", "clerk").connect("acme")

	id := s.clerk.newInvoice(1).assertOutcome("done").getField("id")
	second.call("approveInvoice", `{"id":%q}`, id).assertOutcome("denied", "all keys without an owner")
	person.call("approveInvoice", `{"id":%q}`, id).assertOutcome("done")

	s.clerk.call("changeBankDetails", `{"id":"1","iban":"XX00EXAMPLE0000000009"}`).assertOutcome("done")
	second.pay("2", 10).assertOutcome("denied", "bank details")
	person.pay("2", 10).assertOutcome("done")
}

func TestTransferredKeyIsOneActorWithEachOwner(t *testing.T) {
	s := newControlledShop(t)
	previous := s.createUser("previous@example.com", "acme", "clerk").connect("acme")
	next := s.createUser("next@example.com", "acme", "clerk").connect("acme")
	key := s.newAgent("acme", "clerk", "nightly", "--owner", "previous@example.com")
	byKeyBefore := key.newInvoice(1).assertOutcome("done").getField("id")
	byPrevious := previous.newInvoice(2).assertOutcome("done").getField("id")
	s.mustRunCommand("key", "set", "--org", "acme", "--name", "nightly", "--owner", "next@example.com")
	byKeyAfter := key.newInvoice(3).assertOutcome("done").getField("id")

	for _, id := range []string{byKeyBefore, byKeyAfter} {
		for _, caller := range []*agent{previous, next, key} {
			caller.call("approveInvoice", `{"id":%q}`, id).assertOutcome("denied", "You created this record")
		}
	}
	key.call("approveInvoice", `{"id":%q}`, byPrevious).assertOutcome("denied", "You created this record")
	next.call("approveInvoice", `{"id":%q}`, byPrevious).assertOutcome("done")
}

func TestEachPersonSharesABudgetWithTheirKeys(t *testing.T) {
	for name, u := range map[string]setup{
		"configured": {config: "budgets: {reads: {tools: [getInvoice], each: person, limit: {calls: 2}, per: 24h}}"},
		"rule": {policy: `charge contains {"budget": data.countersign_base.each_person("reads", input.caller), "amount": 1,
			"unit": "calls", "limit": 2, "per": "24h"} if input.tool.name == "getInvoice"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newERPFixture(t, u)
			createKey := func(name string, flags ...string) *agent { return s.newAgent("acme", "clerk", name, flags...) }
			owner := s.createUser("owner@example.com", "acme", "clerk")
			owned := []*agent{owner.connect("acme"), createKey("a", "--owner", owner.email), createKey("b", "--owner", owner.email)}
			ownerless := []*agent{s.clerk, createKey("c"), createKey("d")}
			for _, callers := range [][]*agent{owned, ownerless} {
				for i, expected := range []string{"done", "done", "budget_exceeded"} {
					callers[i].call("getInvoice", `{"id":"2"}`).assertOutcome(expected)
				}
			}
			assertEqual(t, "used by ownerless keys", s.clerk.getBudgetUsed("reads:ownerless"), "2")
			s.createUser("other@example.com", "acme", "clerk").connect("acme").call("getInvoice", `{"id":"2"}`).assertOutcome("done")
		})
	}
}
