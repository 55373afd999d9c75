package sampleerp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/money"
)

// The width of the reference column, as in several real ERPs.
const maxReferenceLength = 35

// ID numbers a record. 0 names none.
type ID int64

// parseID takes "007" for 7, and gives 0 for what is not a number.
func parseID(text string) ID {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return ID(id)
}

func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// UnmarshalJSON takes a number or a string.
func (id *ID) UnmarshalJSON(data []byte) error {
	*id = parseID(strings.Trim(string(data), `"`))
	return nil
}

type request struct {
	company, id ID
	query       url.Values
	body        []byte
}

// decodeBody reads the body into fields, or returns the reply that refuses it.
func (r request) decodeBody(fields any) (errorReply reply, ok bool) {
	if err := json.Unmarshal(r.body, fields); err != nil {
		return newRejectionReply("Malformed body"), false
	}
	return reply{}, true
}

// reference is a caller's own mark on a record. It can be searched for, and need not be unique.
type reference string

func (r *reference) UnmarshalText(text []byte) error {
	if len(text) > maxReferenceLength {
		return fmt.Errorf("longer than %d bytes", maxReferenceLength)
	}
	*r = reference(text)
	return nil
}

// date is epoch seconds in a request. Left out, it means now.
type date struct{ seconds *int64 }

func (d *date) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &d.seconds) }

func (d date) time() time.Time {
	if d.seconds == nil {
		return time.Now()
	}
	return time.Unix(*d.seconds, 0)
}

type object = map[string]any

type reply struct {
	status int
	body   any
}

func (r reply) write(w http.ResponseWriter) {
	if r.body == nil {
		w.WriteHeader(r.status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r.body) // fails only if the client has gone
}

func newSuccessReply(body any) reply { return reply{http.StatusOK, body} }

// newCreatedReply answers with the bare id, and 200.
func newCreatedReply(r Record) reply { return newSuccessReply(int64(r.ID)) }

func newNotModifiedReply() reply { return reply{status: http.StatusNotModified} }

func newErrorReply(status int, message string) reply {
	return reply{status, object{"error": object{"code": status, "message": message}}}
}

func newRejectionReply(format string, values ...any) reply {
	return newErrorReply(http.StatusBadRequest, fmt.Sprintf(format, values...))
}

func newNotFoundReply(kind string) reply {
	return newErrorReply(http.StatusNotFound, kind+" not found")
}

// newForeignKeyReply leaks SQL, as a system does that leaves a check to its database.
func newForeignKeyReply(table, column string, id ID) reply {
	return newErrorReply(http.StatusInternalServerError, fmt.Sprintf(
		"SQLSTATE[23000]: foreign key constraint fails: INSERT INTO erp_%s (fk_%s) VALUES (%d)", table, column, id))
}

func formatAmount(d money.Decimal) string { return d.Round(8).String() }

func isWholeCents(d money.Decimal) bool { return d.Round(2).Cmp(d) == 0 }
