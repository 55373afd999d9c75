package ledger

import (
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/money"
)

// Access is an organisation's switches and apps. A new organisation has none on.
type Access struct {
	DefaultAccess, DefaultSend, Blocked, SendBlocked, Events bool

	Apps string // their names in order, between spaces
}

// AccessChange sets the switches that are not nil.
type AccessChange struct {
	DefaultAccess, DefaultSend, Blocked, SendBlocked, Events *bool
}

func (a *Access) columns() []any {
	return []any{&a.DefaultAccess, &a.DefaultSend, &a.Blocked, &a.SendBlocked, &a.Events, &a.Apps}
}

func (q *query) getAccess(org string) (access Access) {
	q.row(`SELECT `+accessColumns+` FROM access WHERE org = ?`, args(org), access.columns()...)
	return access
}

// GetOrgSettings reads an organisation's switches.
func (l *Ledger) GetOrgSettings(org string) (access Access, err error) {
	err = l.read(func(q *query) { access = q.getAccess(org) })
	return access, err
}

// SetOrgSettings changes switches on behalf of an administrator, and returns them all.
func (l *Ledger) SetOrgSettings(actor, org string, change AccessChange) (access Access, err error) {
	err = l.write(func(tx *transaction) error {
		access = tx.getAccess(org)
		changed := map[string]string{}
		set := func(name string, current, requested *bool) {
			if requested != nil {
				*current, changed[name] = *requested, strconv.FormatBool(*requested)
			}
		}
		set("default_access", &access.DefaultAccess, change.DefaultAccess)
		set("default_send", &access.DefaultSend, change.DefaultSend)
		set("blocked", &access.Blocked, change.Blocked)
		set("send_blocked", &access.SendBlocked, change.SendBlocked)
		set("events", &access.Events, change.Events)
		tx.setAccess(org, access)
		tx.recordAdmin(actor, org, "org.set", changed)
		return nil
	})
	return access, err
}

func (tx *transaction) setAccess(org string, access Access) {
	tx.exec(`INSERT INTO access VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (org) DO UPDATE SET default_access = excluded.default_access,
		default_send = excluded.default_send, blocked = excluded.blocked, send_blocked = excluded.send_blocked, events = excluded.events, apps = excluded.apps`,
		org, access.DefaultAccess, access.DefaultSend, access.Blocked, access.SendBlocked, access.Events, access.Apps)
}

// SetApp installs or removes an app on behalf of an administrator. Doing so again changes nothing.
func (l *Ledger) SetApp(actor, org, app string, installed bool) error {
	return l.write(func(tx *transaction) error {
		access := tx.getAccess(org)
		apps := strings.Fields(access.Apps)
		i, was := slices.BinarySearch(apps, app)
		if was == installed {
			return nil
		}
		action := "app.install"
		if installed {
			apps = slices.Insert(apps, i, app)
		} else {
			apps, action = slices.Delete(apps, i, i+1), "app.remove"
		}
		access.Apps = strings.Join(apps, " ")
		tx.setAccess(org, access)
		tx.recordAdmin(actor, org, action, map[string]string{"app": app})
		return nil
	})
}

func (tx *transaction) recordAdmin(actor, org, action string, change map[string]string) {
	tx.append(audit.Record{Time: tx.now, Kind: audit.Admin, Org: org, Caller: actor, Action: action, Change: change}.Draft())
}

// InsufficientCredits refuses a charge, or a deduction, above the balance.
type InsufficientCredits struct{ Balance, Needed money.Decimal }

func (e *InsufficientCredits) Error() string {
	return "this needs " + e.Needed.String() + " credits, and the balance is " + e.Balance.String()
}

func (q *query) getCredits(org string) (balance money.Decimal) {
	q.row(`SELECT balance FROM credits WHERE org = ?`, args(org), &balance)
	return balance
}

func (tx *transaction) setCredits(org string, balance money.Decimal) {
	tx.exec(`INSERT INTO credits VALUES (?, ?) ON CONFLICT (org) DO UPDATE SET balance = excluded.balance`, org, balance)
}

// GetCredits is an organisation's prepaid balance.
func (l *Ledger) GetCredits(org string) (balance money.Decimal, err error) {
	err = l.read(func(q *query) { balance = q.getCredits(org) })
	return balance, err
}

// AddCredits changes the balance on behalf of an administrator, and returns it.
func (l *Ledger) AddCredits(actor, org string, amount money.Decimal) (balance money.Decimal, err error) {
	err = l.write(func(tx *transaction) (rejection error) {
		balance, rejection = tx.addCredits(actor, org, amount)
		return rejection
	})
	return balance, err
}

// AddCreditsOnce is AddCredits for a form, which a browser may send twice. A repeat changes nothing.
func (l *Ledger) AddCreditsOnce(actor, org string, amount money.Decimal, form string) error {
	sent := Fingerprint(actor, form, amount.String())
	return l.write(func(tx *transaction) error {
		if tx.row(`SELECT 1 FROM credit_forms WHERE org = ? AND form = ?`, args(org, sent), new(int)) {
			return nil
		}
		_, rejection := tx.addCredits(actor, org, amount)
		if rejection == nil {
			tx.exec(`INSERT INTO credit_forms VALUES (?, ?)`, org, sent)
		}
		return rejection
	})
}

func (tx *transaction) addCredits(actor, org string, amount money.Decimal) (balance money.Decimal, rejection error) {
	before := tx.getCredits(org)
	balance = before.Add(amount)
	if balance.Sign() < 0 {
		return balance, &InsufficientCredits{before, amount.Abs()}
	}
	tx.setCredits(org, balance)
	tx.recordAdmin(actor, org, "credits.add", map[string]string{"amount": amount.String(), "balance": balance.String()})
	return balance, nil
}
