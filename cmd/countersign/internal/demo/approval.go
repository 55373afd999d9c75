package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

const controller = "controller@example.com"

const yourTurn = `   The clerk's invoice is above 5,000, so it still waits for a controller. Open this page:

   %s

   Address:  %s
   Password: %s

   Waiting for your answer.

`

// awaitApproval makes the newcomer a controller, and shows what the agent learns of their answer.
func (t *tour) awaitApproval(ctx context.Context, people *identity.Service, clerkKey string) error {
	person, invitation, err := identity.Invite(t.ledger, actor, controller, "Controller")
	if err != nil {
		return err
	}
	password := strings.ToLower(rand.Text()[:16])
	_, token, _ := strings.Cut(invitation, "=")
	if _, err := people.AcceptInvitation(ctx, token, password); err != nil {
		return err
	}
	if err := t.ledger.SetMembership(actor, person.ID, starter.Org, ledger.MembershipChange{Roles: &[]string{"controller", "admin"}}); err != nil {
		return err
	}
	t.startSection("Your turn: countersign")
	fmt.Fprintf(t.out, yourTurn, t.waiting["url"], controller, password)

	id := fmt.Sprint(t.waiting["call_id"])
	for !t.hasEnded(id) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
	clerk, err := connect(ctx, t.endpoint, "clerk", clerkKey)
	if err != nil {
		return err
	}
	defer clerk.Close()
	t.call(ctx, clerk, "get_call", object{"id": id}, done, "tool", "state")
	t.printLine("\nThe console stays open at " + people.BaseURL() + ". Press Ctrl-C to stop.")
	return t.err
}

// hasEnded reads the ledger, since polling get_call would fill the newcomer's audit trail.
func (t *tour) hasEnded(id string) bool {
	request, err := t.ledger.GetApproval(id)
	call, _ := t.ledger.GetCall(id) // there is none unless it was approved
	return err == nil && request.State != ledger.Pending && call.State != ledger.Sending
}
