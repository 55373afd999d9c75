package sampleerp

import (
	"cmp"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultLimit = "100"
	maxLimit     = 1000
)

// index lists, in order, the ids of the records that have a key.
type index[K comparable] map[K][]ID

func (i index[K]) add(key K, id ID) { i[key] = append(i[key], id) }

// selectByIDs yields the records that an index lists.
func selectByIDs[T any](records []T, ids []ID) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, id := range ids {
			if !yield(*findRecord(records, id)) {
				return
			}
		}
	}
}

// filterByReference yields the records with the request's reference, or all if it names none.
func filterByReference[T any](r request, records []T, byReference index[string]) iter.Seq[T] {
	if r.query.Has("reference") {
		return selectByIDs(records, byReference[r.query.Get("reference")])
	}
	return slices.Values(records)
}

// matchesFilter reports whether the query leaves the parameter out, or gives it this number.
func (r request) matchesFilter(parameter string, number int64) bool {
	if !r.query.Has(parameter) {
		return true
	}
	filterValue, err := strconv.ParseInt(r.query.Get(parameter), 10, 64)
	return err == nil && filterValue == number
}

// listRecords answers one page of the company's records that keep accepts. Pages count from 0, and an empty one is a 404.
func listRecords[T interface{ owner() ID }](r request, records iter.Seq[T], filter func(T) bool, serialize func(T) object) reply {
	page, pageErr := strconv.ParseUint(cmp.Or(r.query.Get("page"), "0"), 10, 32)
	limit, limitErr := strconv.ParseUint(cmp.Or(r.query.Get("limit"), defaultLimit), 10, 32)
	if pageErr != nil || limitErr != nil || limit < 1 || limit > maxLimit {
		return newRejectionReply("page must be 0 or more, and limit from 1 to %d", maxLimit)
	}
	var rows []object
	skip := page * limit
	for record := range records {
		if record.owner() != r.company || !filter(record) {
			continue
		}
		if skip > 0 {
			skip--
			continue
		}
		rows = append(rows, serialize(record))
		if uint64(len(rows)) == limit {
			break
		}
	}
	if len(rows) == 0 {
		return newErrorReply(http.StatusNotFound, "No records found")
	}
	return newSuccessReply(rows)
}

func matchAll[T any](T) bool { return true }

// newLikeMatcher reads the filter parameter as SQL's LIKE does, ignoring case: % is any text, _ any character, and \ escapes.
func (r request) newLikeMatcher() func(fields ...string) bool {
	var expression strings.Builder
	escaped := false
	for _, c := range cmp.Or(r.query.Get("filter"), "%") {
		switch {
		case escaped || !strings.ContainsRune(`\%_`, c):
			expression.WriteString(regexp.QuoteMeta(string(c)))
		case c == '%':
			expression.WriteString(".*")
		case c == '_':
			expression.WriteString(".")
		}
		escaped = !escaped && c == '\\'
	}
	pattern, err := regexp.Compile("(?is)^" + expression.String() + "$")
	// Only a pattern too long for any field fails to compile.
	return func(fields ...string) bool { return err == nil && slices.ContainsFunc(fields, pattern.MatchString) }
}
