package console

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

const day = 24 * time.Hour

// keyTTLs are the choices of the form. Zero is for good.
var keyTTLs = map[string]time.Duration{"30": 30 * day, "90": 90 * day, "365": 365 * day, "never": 0}

type keyRow struct {
	ledger.Key
	State, OwnerName string
}

func (v *pageRequest) showKeys() error { return v.renderKeysPage(nil) }

func (v *pageRequest) renderKeysPage(formErr error) error {
	page := struct {
		Keys  []keyRow
		Name  string
		Roles []roleChoice
		Lives []option
		Pager pager
	}{Name: v.getFormValue("name"), Lives: buildOptions(cmp.Or(v.getFormValue("life"), "90"), "30", "In 30 days", "90", "In 90 days", "365", "In a year", "never", "Never")}
	keys, errKeys := v.ledger.ListKeys(v.org.ID)
	roles, err := v.listRoleChoices(v.r.PostForm["role"])
	if err = errors.Join(err, errKeys); err != nil {
		return err
	}
	// The newest first, and the revoked last.
	slices.Reverse(keys)
	slices.SortStableFunc(keys, func(a, b ledger.Key) int { return a.Revoked.Compare(b.Revoked) })
	keys, page.Pager = paginate(v, keys[min(v.getPageOffset(rowsPerPage), len(keys)):], rowsPerPage)
	for _, key := range keys {
		page.Keys = append(page.Keys, keyRow{key, key.State(time.Now()), v.lookupCallerName(key.Owner)})
	}
	page.Roles = roles
	return v.renderPage(view{Name: "keys", Title: "Keys", Problem: formErr, Data: page})
}

func (v *pageRequest) createKey() error {
	key := ledger.Key{Org: v.org.ID, Name: strings.TrimSpace(v.getFormValue("name")), Owner: v.session.ID}
	membership, err := v.ledger.GetMembership(v.session.ID, v.org.ID)
	if err != nil {
		return err
	}
	if membership.Use == ledger.Block {
		return v.renderKeysPage(httpError{http.StatusForbidden, "Your own use of agents is blocked here, so you cannot make a key."})
	}
	if key.Roles, err = v.requireSelectedRoles(); err != nil {
		return v.renderKeysPage(err)
	}
	ttl, selected := keyTTLs[v.getFormValue("life")]
	if !selected {
		return v.renderKeysPage(newBadRequestError("Choose when the key expires."))
	}
	if ttl > 0 {
		key.Expires = time.Now().Add(ttl)
	}
	secret, err := identity.CreateKey(v.ledger, v.session.ID, key)
	if err != nil {
		return v.renderKeysPage(cmp.Or[error](v.ledger.CheckWritable(), newBadRequestError(formatRejection(err))))
	}
	return v.renderPage(view{Name: "newkey", Title: "Copy the new key", Data: struct {
		ledger.Key
		Secret, Endpoint string
		Closed           bool
	}{key, secret, v.identity.Resource(), !membership.Access.DefaultAccess || membership.Access.Blocked}})
}

func (v *pageRequest) revokeKey() error {
	keys, err := v.ledger.ListKeys(v.org.ID)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(keys, func(key ledger.Key) bool { return key.ID == v.r.PathValue("id") })
	if i < 0 {
		return errNotFound
	}
	if keys[i].Revoked.IsZero() { // or a newer key may have its name
		if err := v.ledger.RevokeKey(v.session.ID, v.org.ID, keys[i].Name); err != nil {
			return err
		}
	}
	return v.redirectAfterSave("keys")
}
