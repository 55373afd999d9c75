package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

var errAccountInUse = httpError{http.StatusConflict, "This account is in use, or is not this organisation's alone. The operator can make a link with countersign person invite."}

func (v *pageRequest) invitePerson() error {
	roles, err := v.requireSelectedRoles()
	if err != nil {
		return v.renderPeoplePage(err)
	}
	var revoked []ledger.Key
	person, path, err := v.findOrCreateAccount(identity.NormalizeEmail(v.getFormValue("email")))
	if err == nil {
		revoked, err = v.setMembership(person.ID, ledger.MembershipChange{Roles: &roles})
	}
	switch {
	case err != nil:
		return v.renderPeoplePage(err)
	case len(revoked) > 0:
		return v.showRevokedKeys(revoked)
	case path == "":
		return v.redirectAfterSave("people", person.ID)
	default:
		return v.showInvitationLink(person, path)
	}
}

// findOrCreateAccount finds or makes the account of someone who is to join. Only a new one has an invitation, since that sets the password.
func (v *pageRequest) findOrCreateAccount(email string) (person ledger.Person, path string, err error) {
	if !strings.Contains(email, "@") {
		return person, "", newBadRequestError("Give an email address such as name@example.com.")
	}
	people, err := v.ledger.ListUsers(email)
	switch {
	case err != nil:
		return person, "", err
	case len(people) > 1:
		return person, "", newBadRequestError("Several accounts have this address. The operator can add the right one with countersign access set.")
	case len(people) == 1:
		return people[0], "", v.checkCanJoin(people[0])
	case !v.snapshot.Config.SignIn.Local:
		return person, "", newBadRequestError("Nobody has this address yet. Ask them to sign in once, then add them.")
	}
	return v.createInvitation(email, v.getFormValue("name"))
}

func (v *pageRequest) checkCanJoin(person ledger.Person) error {
	m, errMember := v.loadMember(person)
	sponsor, err := v.ledger.GetSponsor(person.ID)
	err = errors.Join(err, errMember)
	switch {
	case err != nil:
		return err
	case m.Held() != nil:
		return httpError{http.StatusConflict, m.Label() + " is already here. Open their page to change their roles, or to make a new invitation."}
	case sponsor != "" && sponsor != v.org.ID:
		return httpError{http.StatusConflict, "Another organisation made this account, and saw the link that sets its password. " +
			"Once sure whose it is, the operator can add it with countersign access set."}
	}
	return nil
}

func (v *pageRequest) createInvitation(email, name string) (person ledger.Person, path string, err error) {
	if person, path, err = identity.Invite(v.ledger, v.session.ID, email, name); err == nil {
		err = v.ledger.ClaimInvited(v.session.ID, v.org.ID, person.ID)
	}
	if rejection, ok := errors.AsType[identity.UserError](err); ok {
		err = newBadRequestError(formatRejection(rejection))
	} else if errors.Is(err, ledger.ErrInUse) {
		err = errAccountInUse
	}
	return person, path, err
}

// reissueInvitation replaces a link that was lost or has expired. Whoever sees it can take the account, and so must be able to give all its roles.
func (v *pageRequest) reissueInvitation() error {
	m, err := v.loadMemberFromPath()
	if err != nil {
		return err
	}
	choices, err := v.listRoleChoices(m.Given.Roles)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(choices, func(c roleChoice) bool { return c.Chosen && !c.Allowed() }); i >= 0 {
		return v.renderPersonPage(httpError{http.StatusForbidden, "You cannot invite someone with the role " + choices[i].Role + ". " + choices[i].Why()})
	}
	// Asked first too, so that a refusal leaves the earlier link working.
	if err := v.ledger.ClaimInvited(v.session.ID, v.org.ID, m.ID); errors.Is(err, ledger.ErrInUse) {
		return v.renderPersonPage(errAccountInUse)
	} else if err != nil {
		return err
	}
	person, path, err := v.createInvitation(m.Email, "")
	if err != nil {
		return v.renderPersonPage(err)
	}
	return v.showInvitationLink(person, path)
}

func (v *pageRequest) showInvitationLink(person ledger.Person, path string) error {
	return v.renderPage(view{Name: "invited", Title: "Pass on the invitation", Data: struct{ Email, Link string }{person.Email, v.identity.BaseURL() + path}})
}
