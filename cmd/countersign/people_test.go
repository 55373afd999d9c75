package main

import (
	"context"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/countersign-mcp/countersign/ledger"
)

func openData(ts *testscript.TestScript) *ledger.Ledger {
	store, err := ledger.Open(context.Background(), ts.MkAbs("data"), "")
	ts.Check(err)
	return store
}

// connect EMAIL ID [ORG] leaves what a local account's consent would, in one organisation or in all.
func connect(ts *testscript.TestScript, _ bool, args []string) {
	store := openData(ts)
	defer store.Close()
	person, err := store.GetUserBySubject("", args[0])
	ts.Check(err)
	c := ledger.Connection{ID: args[1], Person: person.ID, ClientName: "Test agent", AllOrgs: true, Scopes: []string{"erp.read"}, Expires: time.Now().Add(time.Hour)}
	if len(args) > 2 {
		c.AllOrgs, c.Org = false, args[2]
	}
	code := ledger.Token{Hash: []byte(c.ID), Kind: ledger.Code, Expires: c.Expires}
	ts.Check(store.Issue(person.ID, code))
	ts.Check(store.Redeem(code.Hash, c))
}

// upsertOIDCUser EMAIL ID GROUP... leaves what a sign-in through the company's provider would.
func upsertOIDCUser(ts *testscript.TestScript, _ bool, args []string) {
	store := openData(ts)
	defer store.Close()
	_, err := store.UpsertOIDCUser(ledger.Person{ID: args[1], Issuer: "https://login.example", Subject: args[1], Email: args[0], Groups: args[2:], Checked: time.Now()})
	ts.Check(err)
}
