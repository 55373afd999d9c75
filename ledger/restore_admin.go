package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/money"
)

// unusablePasswordHash matches no password. Unlike NULL, it does not make the account one that an organisation may claim.
const unusablePasswordHash = "!"

// adminHandler applies an admin record to the backup, where possible through the operation that made the record.
// It returns ErrNotFound if the record is about a key or a person that the backup does not have.
type adminHandler func(*importer, audit.Record) error

// adminHandlers classifies every admin action. nil means that a restore has nothing to apply.
// An action that is missing here leaves keys and writes suspended.
var adminHandlers = map[string]adminHandler{
	"key.create": (*importer).applyKeyCreate,
	"key.set":    (*importer).applyKeySet,
	"key.revoke": (*importer).applyKeyRevoke,

	"org.set":     (*importer).applyOrgSet,
	"app.install": (*importer).applyAppChange,
	"app.remove":  (*importer).applyAppChange,
	"credits.add": (*importer).applyCreditsAdd,

	"access.set":       (*importer).applyAccessSet,
	"person.invite":    (*importer).applyPersonInvite,
	"person.confirm":   (*importer).applyPersonConfirm,
	"person.password":  (*importer).applyPasswordChange,
	"person.groups":    (*importer).applyPersonGroups,
	"person.refused":   (*importer).applyPersonRefused,
	"person.disable":   (*importer).applyPersonDisable,
	"person.erp_login": (*importer).applyERPLoginChange,

	// A restore ends every session and connection.
	"person.sign_in":    nil,
	"connection.revoke": nil,
	"connection.create": (*importer).applyConnectionCreate,

	// A restore withdraws every request that is still pending.
	"approval.ask":       nil,
	"approval.revise":    nil,
	"approval.sign":      nil,
	"approval.granted":   (*importer).applyApprovalEnd,
	"approval.declined":  (*importer).applyApprovalEnd,
	"approval.withdrawn": (*importer).applyApprovalEnd,
	"approval.expired":   (*importer).applyApprovalEnd,
	"approval.refused":   (*importer).applyApprovalEnd,

	"rotate.signing_key":     (*importer).applySigningKeyRotation,
	"rotate.encryption_keys": (*importer).applyEncryptionKeyRotation,

	"ledger.backup":       nil,
	"ledger.move":         nil,
	"ledger.reopen":       nil,
	"ledger.restore":      (*importer).applyEarlierRestore,
	"ledger.allow_keys":   (*importer).applyAllowKeys,
	"ledger.allow_writes": (*importer).applyAllowWrites,
}

// applyAdminRecord applies record, whose entry is the last of im.batch.
func (im *importer) applyAdminRecord(ctx context.Context, record audit.Record) error {
	handler, existing := adminHandlers[record.Action]
	if !existing {
		im.suspendAll(fmt.Sprintf("this version cannot apply the action %q", record.Action))
	}
	if handler == nil {
		return nil
	}
	if err := im.flushBatch(ctx); err != nil {
		return err
	}
	im.recordTime = record.Time
	switch err := handler(im, record); {
	case errors.Is(err, ErrNotFound):
	case err != nil:
		return fmt.Errorf("applying %s: %w", record.Action, err)
	default:
		im.report.AdminCounts[record.Action]++
	}
	return nil
}

func (im *importer) update(apply func(*transaction)) error {
	return im.ledger.write(func(tx *transaction) error { apply(tx); return nil })
}

// applyKeyCreate cannot restore the key, since no record has its hash. Its owner still answers for its calls.
func (im *importer) applyKeyCreate(record audit.Record) error {
	im.newKeyOwners[record.Change["key"]] = record.Change["owner"]
	im.addNote(fmt.Sprintf("The key %q of %s was created after the backup, and is forgotten. Create it again if it is needed.", record.Change["name"], record.Org))
	return ErrNotFound
}

func (im *importer) applyKeySet(record audit.Record) error {
	id, owner := record.Change["key"], record.Change["owner"]
	if _, isNewKey := im.newKeyOwners[id]; isNewKey {
		im.newKeyOwners[id] = owner
		return ErrNotFound
	}
	for field := range record.Change {
		if !slices.Contains([]string{"key", "name", "owner", "previous_owner"}, field) {
			im.suspendAll(fmt.Sprintf("this version cannot apply a key.set of %q", field))
		}
	}
	if owner == "" {
		return ErrNotFound
	}
	return im.update(func(tx *transaction) { tx.setKeyOwner(record.Caller, id, owner) })
}

func (im *importer) applyKeyRevoke(record audit.Record) error {
	return im.update(func(tx *transaction) {
		tx.exec(`UPDATE keys SET revoked_at = ? WHERE id = ? AND revoked_at = 0`, toMicros(tx.now), record.Change["key"])
	})
}

func (im *importer) applyOrgSet(record audit.Record) error {
	var change AccessChange
	switches := map[string]**bool{
		"default_access": &change.DefaultAccess, "default_send": &change.DefaultSend,
		"blocked": &change.Blocked, "send_blocked": &change.SendBlocked, "events": &change.Events,
	}
	for name, value := range record.Change {
		if field, existing := switches[name]; existing {
			*field = new(value == "true")
		} else {
			im.suspendAll(fmt.Sprintf("this version cannot apply an org.set of %q", name))
		}
	}
	_, err := im.ledger.SetOrgSettings(record.Caller, record.Org, change)
	return err
}

func (im *importer) applyAppChange(record audit.Record) error {
	return im.ledger.SetApp(record.Caller, record.Org, record.Change["app"], record.Action == "app.install")
}

// applyCreditsAdd sets the balance that the record gives, which also corrects for any call that could not be rebuilt.
func (im *importer) applyCreditsAdd(record audit.Record) error {
	balance, err := money.ParseComputed(record.Change["balance"])
	if err != nil {
		return err
	}
	return im.update(func(tx *transaction) { tx.setCredits(record.Org, balance) })
}

func (im *importer) applyAccessSet(record audit.Record) error {
	var change MembershipChange
	for name, value := range record.Change {
		switch name {
		case "person":
		case "roles":
			change.Roles = new(strings.Fields(value))
		case "use_mcp":
			change.Use = new(Override(value))
		case "send_mcp":
			change.Send = new(Override(value))
		default:
			im.suspendAll(fmt.Sprintf("this version cannot apply an access.set of %q", name))
		}
	}
	return im.noteIfPersonIsMissing(record, im.ledger.SetMembership(record.Caller, record.Change["person"], record.Org, change))
}

func (im *importer) applyPersonDisable(record audit.Record) error {
	return im.noteIfPersonIsMissing(record, im.ledger.SetDisabled(record.Caller, record.Change["person"], record.Change["disabled"] == "true"))
}

// noteIfPersonIsMissing returns err. If that is ErrNotFound, it reports the change as one to repeat.
func (im *importer) noteIfPersonIsMissing(record audit.Record, err error) error {
	if errors.Is(err, ErrNotFound) {
		im.addNote(fmt.Sprintf("%s is not in the backup, so a later %s is forgotten. Repeat it if they sign in again.", describePerson(record), record.Action))
	}
	return err
}

func describePerson(record audit.Record) string {
	return cmp.Or(getDetail(record, "email"), record.Change["person"])
}

func getDetail(record audit.Record, name string) string {
	text, _ := record.Details[name].(string)
	return text
}

// restorePerson creates the person of record under their original id, so that their calls and idempotency keys stay theirs.
// It does nothing if the person exists, or if subject is empty because the record's details were erased.
func (im *importer) restorePerson(record audit.Record, issuer, subject string) error {
	person := Person{ID: record.Change["person"], Issuer: issuer, Subject: subject, Email: getDetail(record, "email"), Name: getDetail(record, "name")}
	return im.update(func(tx *transaction) {
		if _, err := tx.getPerson(`WHERE id = ? OR issuer = ? AND subject = ?`, person.ID, issuer, subject); err != nil && subject != "" {
			tx.insertPerson(person)
		}
	})
}

func (im *importer) applyPersonInvite(record audit.Record) error {
	return im.restorePerson(record, "", getDetail(record, "email"))
}

func (im *importer) applyPersonConfirm(record audit.Record) error {
	return im.ledger.ConfirmPerson(record.Caller, record.Change["person"])
}

func (im *importer) applyPasswordChange(record audit.Record) error {
	im.addNote(fmt.Sprintf("%s set a password after the backup, and has none now. Send them a new link with `countersign person invite`.", describePerson(record)))
	return im.update(func(tx *transaction) {
		tx.exec(`UPDATE people SET secret = ? WHERE id = ?`, []byte(unusablePasswordHash), record.Change["person"])
	})
}

func (im *importer) applyPersonGroups(record audit.Record) error {
	if err := im.restorePerson(record, getDetail(record, "issuer"), getDetail(record, "subject")); err != nil {
		return err
	}
	person, err := im.ledger.GetUser(record.Change["person"])
	if err != nil {
		return err
	}
	person.Groups, person.Checked = im.parseGroups(record.Change["groups"], person.Groups), record.Time
	_, err = im.ledger.UpsertOIDCUser(person)
	return err
}

// parseGroups splits a comma-separated list. A group's name may itself contain commas, as an LDAP name does,
// so the result is every run of consecutive parts that is one of previous or that the configuration maps.
func (im *importer) parseGroups(list string, previous []string) []string {
	const maxCommasInName = 16
	groups, parts := []string{}, strings.Split(list, ",")
	for start := range parts {
		for end := start + 1; end <= min(len(parts), start+1+maxCommasInName); end++ {
			name := strings.Join(parts[start:end], ",")
			if slices.Contains(previous, name) || len(im.export.Groups([]string{name})) > 0 {
				groups = append(groups, name)
			}
		}
	}
	return groups
}

func (im *importer) applyPersonRefused(record audit.Record) error {
	person, err := im.ledger.GetUser(record.Change["person"])
	if err != nil {
		return err
	}
	return im.ledger.RevokeUserSessions(person.ID, person.Secret)
}

// applyERPLoginChange removes the backup's login, which was unlinked or replaced.
func (im *importer) applyERPLoginChange(record audit.Record) error {
	return im.ledger.SetERPLogin(Person{ID: record.Change["person"]}, record.Change["erp"], nil)
}

// applyConnectionCreate stores the connection so that the restore revokes it. Otherwise a provider's token whose
// connection was revoked after the backup would open a new one.
func (im *importer) applyConnectionCreate(record audit.Record) error {
	allOrgs, _ := strconv.ParseBool(record.Change["all_orgs"]) // it is only displayed
	connection := Connection{
		ID: record.Change["connection"], Person: record.Caller, ClientID: record.Change["client"], AllOrgs: allOrgs, Org: record.Org,
		Scopes: strings.Fields(record.Change["scopes"]), Expires: record.Time,
	}
	return im.update(func(tx *transaction) { tx.connect(connection) })
}

func (im *importer) applyApprovalEnd(record audit.Record) error {
	state := ApprovalState(strings.TrimPrefix(record.Action, "approval."))
	if record.Action == "approval.granted" {
		state = Used
	}
	return im.update(func(tx *transaction) {
		tx.exec(`UPDATE approvals SET state = ?, closed_at = ?, closed_by = ?, message = ? WHERE id = ? AND state = 'pending'`,
			string(state), toMicros(tx.now), record.Caller, getDetail(record, "message"), record.CallID)
	})
}

// applySigningKeyRotation accepts a new key only if the key in force endorsed it. Otherwise anyone could
// append a rotation to an export, and sign the records that follow.
func (im *importer) applySigningKeyRotation(record audit.Record) error {
	if im.keyIsFixed {
		return nil
	}
	next, err := audit.ParsePublicKey(record.Change["key"])
	if err != nil {
		return err
	}
	if !im.key.HasEndorsed(next, record.Change["endorsement"]) {
		return errors.New("the signing key was rotated, and the backup's key has not endorsed the new one; " +
			"pass --audit-key with the text that `countersign audit key` printed after the rotation, from a source other than this export")
	}
	im.key = next
	im.verifier.SetKey(next)
	return nil
}

func (im *importer) applyEncryptionKeyRotation(audit.Record) error {
	im.addNote("The encryption keys were rotated after the backup, which has the old ones. Run `countersign rotate encryption-keys --drop-old`.")
	return ErrNotFound
}

// applyEarlierRestore handles an export of a ledger that was itself restored: its log has a gap at this record.
func (im *importer) applyEarlierRestore(record audit.Record) error {
	return im.update(func(tx *transaction) {
		if record.Change["keys_suspended"] != "false" {
			tx.suspendKeys()
		}
		if record.Change["writes_suspended"] != "false" {
			tx.suspendWrites()
		}
	})
}

func (im *importer) applyAllowKeys(audit.Record) error { return im.update((*transaction).resumeKeys) }

func (im *importer) applyAllowWrites(audit.Record) error {
	return im.update((*transaction).resumeWrites)
}
