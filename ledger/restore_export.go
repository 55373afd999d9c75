package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/keyfile"
)

const (
	// One transaction imports up to maxImportRecords records, and stops early after maxImportBytes of details.
	maxImportRecords = 1000
	maxImportBytes   = 8 << 20

	maxDetailsDepth = 1000
)

// AuditExport is the output of `audit export` from after a backup, with what Restore needs to apply it.
type AuditExport struct {
	Reader io.Reader
	// TrustedKey verifies the export in place of the backup's key. It is needed only after a rotation without an endorsement.
	TrustedKey *audit.PublicKey
	Calls      CallRebuilder
	Groups     GroupMapping
}

// ExportReport describes what Restore applied from an AuditExport.
type ExportReport struct {
	RecordCount     int64
	LastRecordTime  time.Time
	WriteCount      int
	SettlementCount int
	ErasedCount     int64
	AdminCounts     map[string]int // of the applied admin records, by action
	KeySuspensions  []string       // why the keys stay suspended
	WriteSuspension string         // why writes stay suspended, or empty
	Notes           []string       // what an administrator must do again
}

// importer appends an export's records to the private copy of a backup, and applies their effects.
// The export's checkpoint is verified last, so the copy must be discarded if importExport fails.
type importer struct {
	ledger *Ledger
	export *AuditExport
	report ExportReport

	verifier   *audit.Verifier
	key        audit.PublicKey // verifies the export's checkpoint
	keyIsFixed bool            // key came from the administrator or from data_dir, not from the export's records
	backupSize int64
	size       int64     // of the imported log
	recordTime time.Time // of the record being applied; it replaces the ledger's clock

	batch      []audit.Entry
	batchBytes int

	newKeyOwners map[string]string // by the id of a key that was created after the backup
	lostCalls    map[string]error  // by call id: why the call's effects could not be rebuilt
	wroteNothing map[string]bool   // by the id of a lost call: whether its latest outcome left no effect
}

// importExport applies export to backup. It replaces the signing key in keys if that was rotated after the backup.
func importExport(ctx context.Context, actor string, backup *Ledger, keys map[string]string, dataDir string, export *AuditExport) (*ExportReport, error) {
	backupKey, err := audit.ParseKeyFile(keys[audit.KeyFile])
	if err != nil {
		return nil, err
	}
	im := &importer{
		ledger: backup, export: export, key: backupKey, report: ExportReport{AdminCounts: map[string]int{}},
		newKeyOwners: map[string]string{}, lostCalls: map[string]error{}, wroteNothing: map[string]bool{},
	}
	localKeys, _ := keyfile.ReadAll(dataDir) // a new data_dir has none
	localKey, err := audit.ParseKeyFile(localKeys[audit.KeyFile])
	hasLocalSuccessor := err == nil && localKey.Includes(backupKey) && localKey.String() != backupKey.String()
	if hasLocalSuccessor {
		im.key, im.keyIsFixed = localKey, true
	}
	if export.TrustedKey != nil {
		if !export.TrustedKey.Includes(backupKey) {
			return nil, errors.New("--audit-key does not include the backup's signing key, so it is another ledger's")
		}
		im.key, im.keyIsFixed = *export.TrustedKey, true
	}
	if err := im.importRecords(ctx); err != nil {
		return nil, err
	}
	var successor audit.PublicKey
	switch {
	case hasLocalSuccessor && localKey.Includes(im.key):
		keys[audit.KeyFile] = localKeys[audit.KeyFile]
	case im.key.String() != backupKey.String():
		// The backup's private key is retired, and the export has only the public half of its successor.
		if keys[audit.KeyFile], err = im.key.GenerateSuccessor(im.size); err != nil {
			return nil, err
		}
		if successor, err = audit.ParseKeyFile(keys[audit.KeyFile]); err != nil {
			return nil, err
		}
		im.addNote("The signing key was rotated after the backup, so the ledger has a new one. Give auditors the output of `countersign audit key`.")
	}
	im.reportLostCalls()
	return &im.report, backup.write(func(tx *transaction) error {
		if successor.String() != "" {
			tx.recordAdmin(actor, "", "rotate.signing_key", map[string]string{"key": successor.String()})
		}
		if im.report.KeySuspensions != nil {
			tx.suspendKeys()
		}
		if im.report.WriteSuspension != "" {
			tx.suspendWrites()
		}
		return nil
	})
}

func (im *importer) importRecords(ctx context.Context) (err error) {
	if im.backupSize, err = im.ledger.GetLogSize(); err != nil {
		return err
	}
	im.size = im.backupSize
	im.ledger.SetGroupMapping(im.export.Groups)
	clock := im.ledger.now
	im.ledger.now = func() time.Time { return im.recordTime }
	defer func() { im.ledger.now = clock }()

	im.verifier = audit.NewVerifier(im.key, nil)
	verified, err := im.verifier.VisitExport(im.export.Reader, func(entry audit.Entry) error { return im.addEntry(ctx, entry) })
	if err != nil {
		return err
	}
	if verified.Records <= im.backupSize {
		return fmt.Errorf("it is older than the backup: it ends at record %d, and the backup has %d", verified.Records, im.backupSize)
	}
	im.report.RecordCount = verified.Records - im.backupSize
	return im.flushBatch(ctx)
}

// addEntry compares an entry that the backup has, or imports a later one.
func (im *importer) addEntry(ctx context.Context, entry audit.Entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if entry.Seq <= im.backupSize {
		return im.compareWithBackup(entry)
	}
	record, err := decodeRecord(entry)
	if err != nil {
		return err
	}
	if record.Time.After(im.report.LastRecordTime) {
		im.report.LastRecordTime = record.Time
	}
	im.batch = append(im.batch, entry)
	im.batchBytes += len(entry.Details)
	if record.Kind == audit.Admin {
		return im.applyAdminRecord(ctx, record)
	}
	if len(im.batch) < maxImportRecords && im.batchBytes < maxImportBytes {
		return nil
	}
	return im.flushBatch(ctx)
}

func (im *importer) compareWithBackup(entry audit.Entry) error {
	var hash []byte
	if err := im.ledger.read(func(q *query) { q.row(`SELECT hash FROM records WHERE seq = ?`, args(entry.Seq), &hash) }); err != nil {
		return err
	}
	switch {
	case bytes.Equal(hash, entry.Hash):
		return nil
	case entry.Seq == 1:
		return errors.New("it is of another ledger: its first record is not the backup's")
	default:
		return fmt.Errorf("it does not extend the backup's log: record %d differs", entry.Seq)
	}
}

// decodeRecord returns entry's record with its details, which are nil if they were erased.
func decodeRecord(entry audit.Entry) (audit.Record, error) {
	record, err := entry.Record()
	if err != nil || entry.Details == nil {
		return record, err
	}
	details, err := jsonvalue.Decode(entry.Details, maxDetailsDepth)
	record.Details, _ = details.(map[string]any)
	return record, err
}

// flushBatch stores the pending entries byte for byte, and applies all but the admin records.
func (im *importer) flushBatch(ctx context.Context) error {
	batch := im.batch
	im.batch, im.batchBytes = nil, 0
	return im.ledger.write(func(tx *transaction) error {
		// The operation that applied the last admin record has appended records, of which the export has the originals.
		tx.exec(`DELETE FROM records WHERE seq > ?`, im.size)
		tx.exec(`DELETE FROM details WHERE seq > ?`, im.size)
		for _, entry := range batch {
			record, err := decodeRecord(entry)
			tx.fail(err)
			tx.insertEntry(&record, entry)
			im.size, tx.now = entry.Seq, record.Time
			im.applyRecord(ctx, tx, record)
		}
		return nil
	})
}

func (im *importer) applyRecord(ctx context.Context, tx *transaction, record audit.Record) {
	switch record.Kind {
	case audit.Intent:
		im.applyIntent(ctx, tx, record)
	case audit.Call, audit.Settlement:
		im.applyOutcome(ctx, tx, record)
	case audit.Erasure:
		im.applyErasure(tx, record)
	case audit.Admin, audit.Reload, audit.Count, audit.Shadow, audit.Alert:
	default:
		im.suspendAll(fmt.Sprintf("this version does not know records of the kind %q", record.Kind))
	}
}

func (im *importer) applyErasure(tx *transaction, record audit.Record) {
	for _, span := range record.Erased {
		for seq := max(span[0], 1); seq <= min(span[1], im.size); seq++ {
			target := erasable{seq: seq}
			tx.row(`SELECT call_id FROM records WHERE seq = ?`, args(seq), &target.callID)
			tx.eraseDetails(target)
			im.report.ErasedCount++
		}
	}
}

// suspendAll leaves the keys and writes suspended, as a restore without an export does.
func (im *importer) suspendAll(reason string) {
	if !slices.Contains(im.report.KeySuspensions, reason) {
		im.report.KeySuspensions = append(im.report.KeySuspensions, reason)
	}
	im.report.WriteSuspension = reason
}

func (im *importer) addNote(note string) {
	if !slices.Contains(im.report.Notes, note) {
		im.report.Notes = append(im.report.Notes, note)
	}
}
