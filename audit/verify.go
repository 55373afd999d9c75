package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-mcp/countersign/internal/source"
)

const maxLineBytes = 256 << 20

// Report is what a verified log holds.
type Report struct {
	Records, Erased int64
}

// Verifier checks a log, one entry at a time and in order.
type Verifier struct {
	key      PublicKey
	earlier  []Checkpoint // not yet reached, by size
	tree     Tree
	bare     []Span // entries without details
	excused  []Span // entries that an erasure record names
	erased   int64
	expected []byte
}

// NewVerifier checks against key, and that the log extends each of the earlier checkpoints.
func NewVerifier(key PublicKey, prior []Checkpoint) *Verifier {
	prior = slices.SortedFunc(slices.Values(prior), func(a, b Checkpoint) int { return cmp.Compare(a.Size, b.Size) })
	return &Verifier{key: key, earlier: slices.DeleteFunc(prior, func(c Checkpoint) bool { return c.Size == 0 })}
}

// Add checks the next entry.
func (v *Verifier) Add(entry Entry) error {
	position := v.tree.size + 1
	if entry.Seq != position {
		return fmt.Errorf("record %d is missing or out of order: record %d stands in its place", position, entry.Seq)
	}
	if hash := tlog.RecordHash(entry.Body); !bytes.Equal(hash[:], entry.Hash) {
		return fmt.Errorf("record %d was edited: it does not match its hash", position)
	}
	if entry.Details == nil {
		v.erased++
		v.bare = Extend(v.bare, position)
	} else if v.expected = append(appendCommitment(v.expected[:0], entry.Details), `"}`...); !bytes.HasSuffix(entry.Body, v.expected) {
		return fmt.Errorf("record %d was edited: its arguments, facts or other details do not match its commitment", position)
	}
	if bytes.Contains(entry.Body, []byte(`"kind":"`+Erasure+`"`)) {
		record, err := entry.Record()
		if err != nil {
			return fmt.Errorf("record %d: %w", position, err)
		}
		v.excused = append(v.excused, record.Erased...)
	}
	if err := v.tree.Add(entry.Hash); err != nil {
		return err
	}
	for ; len(v.earlier) > 0 && v.earlier[0].Size == position; v.earlier = v.earlier[1:] {
		if v.earlier[0].root != v.tree.root() {
			return fmt.Errorf("the log does not extend the earlier checkpoint: records 1 to %d were rewritten", position)
		}
	}
	return nil
}

// Extend adds a position, above all that are there, to a list of spans.
func Extend(spans []Span, position int64) []Span {
	if last := len(spans) - 1; last >= 0 && spans[last][1] == position-1 {
		spans[last][1] = position
		return spans
	}
	return append(spans, Span{position, position})
}

// Close checks all the entries against the checkpoint that ends the log.
func (v *Verifier) Close(signed string) (Report, error) {
	size := v.tree.size
	checkpoint, err := v.key.Open(signed)
	switch {
	case err != nil:
	case checkpoint.Size > size:
		err = fmt.Errorf("record %d is missing: the checkpoint covers %d records", size+1, checkpoint.Size)
	case checkpoint.Size < size:
		err = fmt.Errorf("record %d is not covered: the checkpoint covers %d records", checkpoint.Size+1, checkpoint.Size)
	case checkpoint.root != v.tree.root():
		err = fmt.Errorf("records 1 to %d do not match the signed checkpoint: one or more were rewritten, hash and all", size)
	case len(v.earlier) > 0:
		err = fmt.Errorf("the log does not extend the earlier checkpoint: record %d is missing, of %d", size+1, v.earlier[0].Size)
	default:
		err = v.checkErasures()
	}
	return Report{size, v.erased}, err
}

// checkErasures keeps anyone from quietly stripping a record of its details.
func (v *Verifier) checkErasures() error {
	slices.SortFunc(v.excused, func(a, b Span) int { return cmp.Compare(a[0], b[0]) })
	erasedSpans := v.excused
	for _, span := range v.bare {
		for next := span[0]; next <= span[1]; next = erasedSpans[0][1] + 1 {
			for len(erasedSpans) > 0 && erasedSpans[0][1] < next {
				erasedSpans = erasedSpans[1:]
			}
			if len(erasedSpans) == 0 || erasedSpans[0][0] > next {
				return fmt.Errorf("record %d was edited: its details are gone, and no erasure names it", next)
			}
		}
	}
	return nil
}

// VerifyExport checks what `audit export` wrote.
func (v *Verifier) VerifyExport(export io.Reader) (Report, error) {
	return v.VisitExport(export, func(Entry) error { return nil })
}

// SetKey replaces the key that Close checks the checkpoint against.
func (v *Verifier) SetKey(key PublicKey) { v.key = key }

// VisitExport is VerifyExport that also passes each entry to visit. No entry is authentic until VisitExport has returned without an error.
func (v *Verifier) VisitExport(export io.Reader, visit func(Entry) error) (Report, error) {
	var signed string
	err := forEachLine(export, func(line []byte) (err error) {
		if signed != "" {
			return errors.New("text follows the checkpoint")
		}
		if bytes.HasPrefix(line, []byte(checkpointKey)) {
			signed, err = parseCheckpointLine(line)
			return err
		}
		entry, err := parseLine(line)
		if err != nil {
			return fmt.Errorf("record %d %w", v.tree.size+1, err)
		}
		if err := v.Add(entry); err != nil {
			return err
		}
		return visit(entry)
	})
	if err == nil && signed == "" {
		err = fmt.Errorf("the log is cut off after record %d: it does not end with a checkpoint", v.tree.size)
	}
	if err != nil {
		return Report{}, err
	}
	return v.Close(signed)
}

// ReadCheckpoints finds the checkpoints in a file of them, or in an earlier export.
func ReadCheckpoints(file io.Reader, key PublicKey) (checkpoints []Checkpoint, err error) {
	err = forEachLine(file, func(line []byte) error {
		if bytes.HasPrefix(line, []byte(`{"seq":`)) {
			return nil
		}
		signed, err := parseCheckpointLine(line)
		if err != nil {
			return err
		}
		checkpoint, err := key.Open(signed)
		checkpoints = append(checkpoints, checkpoint)
		return err
	})
	if err == nil && checkpoints == nil {
		err = errors.New("it holds no checkpoint")
	}
	return checkpoints, err
}

func forEachLine(file io.Reader, visit func([]byte) error) error {
	lines := bufio.NewScanner(source.NewBOMReader(file))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	number := 1
	for ; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := visit(line); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: it is longer than any record, at over %d MiB", number, maxLineBytes>>20)
	}
	return lines.Err()
}
