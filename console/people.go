package console

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

var errOwnAccess = httpError{http.StatusForbidden, "Nobody changes their own access. Ask another administrator."}

// member is a person in the page's organisation.
type member struct {
	ledger.Person
	Given     ledger.Membership
	ByGroups  []string // roles
	Effective policies.EffectiveAccess
}

func (m member) Label() string { return escapeInvisible(cmp.Or(m.Email, m.Name, m.ID)) }

// Held is their own roles, without those that these inherit.
func (m member) Held() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Given.Roles, m.ByGroups))))
}

func (v *pageRequest) loadMember(person ledger.Person) (member, error) {
	membership, errMembership := v.ledger.GetMembership(person.ID, v.org.ID)
	effective, err := v.snapshot.Policy.GetEffectiveAccess(v.ledger, person, v.org.ID)
	return member{person, membership, v.snapshot.Config.Orgs[v.org.ID].ListRolesForGroups(person.Groups), effective}, errors.Join(err, errMembership)
}

func (v *pageRequest) loadMemberFromPath() (member, error) {
	person, err := v.ledger.GetUser(v.r.PathValue("id"))
	if err != nil {
		return member{}, err
	}
	m, err := v.loadMember(person)
	if err == nil && m.Held() == nil {
		err = errNotFound
	}
	return m, err
}

func (v *pageRequest) showPeople() error { return v.renderPeoplePage(nil) }

func (v *pageRequest) renderPeoplePage(formErr error) error {
	page := struct {
		Search, Email, Name string
		Members             []member
		Roles               []roleChoice
		Pager               pager
	}{Search: strings.TrimSpace(v.r.URL.Query().Get("q")), Email: v.getFormValue("email"), Name: v.getFormValue("name")}
	groups := config.SortedKeys(v.snapshot.Config.Orgs[v.org.ID].Groups)
	people, err := v.ledger.ListMembers(v.org.ID, groups, page.Search, v.getPageOffset(rowsPerPage), rowsPerPage+1)
	if err != nil {
		return err
	}
	people, page.Pager = paginate(v, people, rowsPerPage)
	for _, person := range people {
		m, err := v.loadMember(person)
		if err != nil {
			return err
		}
		page.Members = append(page.Members, m)
	}
	if page.Roles, err = v.listRoleChoices(v.r.PostForm["role"]); err != nil {
		return err
	}
	return v.renderPage(view{Name: "people", Title: "People", Problem: formErr, Data: page})
}

func (v *pageRequest) showPerson() error { return v.renderPersonPage(nil) }

func (v *pageRequest) renderPersonPage(formErr error) error {
	m, err := v.loadMemberFromPath()
	if err != nil {
		return err
	}
	roles, err := v.listRoleChoices(m.Given.Roles)
	if err != nil {
		return err
	}
	keys, err := v.ledger.ListOwnedKeys(m.ID, v.org.ID)
	if err != nil {
		return err
	}
	overrides := func(current ledger.Override) []option {
		return buildOptions(string(current), string(ledger.Inherit), "As roles and switches say", string(ledger.Allow), "Allow", string(ledger.Block), "Block")
	}
	return v.renderPage(view{Name: "person", Title: escapeInvisible(cmp.Or(m.Name, m.Label())), Problem: formErr, Data: struct {
		member
		Roles     []roleChoice
		Use, Send []option
		IsViewer  bool
		Keys      []ledger.Key
	}{m, roles, overrides(m.Given.Use), overrides(m.Given.Send), m.ID == v.session.ID, keys}})
}

func (v *pageRequest) changePerson() error {
	m, err := v.loadMemberFromPath()
	if err != nil {
		return err
	}
	var revoked []ledger.Key
	change, err := v.parseMembershipChange(m)
	if err == nil && change != (ledger.MembershipChange{}) {
		revoked, err = v.setMembership(m.ID, change)
	}
	if err != nil {
		return v.renderPersonPage(err)
	}
	if len(revoked) > 0 {
		return v.showRevokedKeys(revoked)
	}
	if change.Roles != nil && *change.Roles == nil && m.ByGroups == nil {
		return v.redirectAfterSave("people")
	}
	return v.redirectAfterSave("people", m.ID)
}

// setMembership changes person's membership in the page's organisation, and returns the keys there that this revoked.
func (v *pageRequest) setMembership(person string, change ledger.MembershipChange) ([]ledger.Key, error) {
	revoked, err := v.ledger.CollectRevokedKeys(person, func() error { return v.ledger.SetMembership(v.session.ID, person, v.org.ID, change) })
	return slices.DeleteFunc(revoked, func(key ledger.Key) bool { return key.Org != v.org.ID }), err
}

func (v *pageRequest) showRevokedKeys(keys []ledger.Key) error {
	return v.renderPage(view{Name: "revokedkeys", Title: "Their keys have ended", Data: keys})
}

// Seen stands for what the form shows, so that an old page cannot undo a later change.
func (m member) Seen() string {
	return strings.Join(append([]string{string(m.Given.Use), string(m.Given.Send)}, m.Given.Roles...), " ")
}

func (v *pageRequest) parseMembershipChange(m member) (change ledger.MembershipChange, err error) {
	if m.ID == v.session.ID {
		return change, errOwnAccess
	}
	roles, err := v.parseSelectedRoles(m.Given.Roles)
	if err != nil {
		return change, err
	}
	use, send := ledger.Override(v.getFormValue("use")), ledger.Override(v.getFormValue("send"))
	if !use.Valid() || !send.Valid() {
		return change, newBadRequestError("Choose a setting for using and one for sending.")
	}
	if !slices.Equal(slices.Sorted(slices.Values(roles)), slices.Sorted(slices.Values(m.Given.Roles))) {
		change.Roles = &roles
	}
	if use != m.Given.Use {
		change.Use = &use
	}
	if send != m.Given.Send {
		change.Send = &send
	}
	if change != (ledger.MembershipChange{}) && v.getFormValue("seen") != m.Seen() {
		err = httpError{http.StatusConflict, "This person's access changed while the page was open, so nothing was saved. This is how it stands now."}
	}
	return change, err
}
