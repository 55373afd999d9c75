package adapters

import (
	"encoding/json"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

const (
	redactedValue = "[secret]"
	// A shorter secret would match ordinary words in a result.
	minRedactedSecretLength = 8
	// maxEscapeDepth is how deep JSON text within JSON text is searched. Each level is a pass over the text.
	maxEscapeDepth = 4
	codeUnitWidth  = len(`\u0000`)
)

// secrets are the texts that must not reach the caller.
type secrets []string

func (s secrets) withValues(texts ...string) secrets {
	for _, text := range texts {
		if len(text) >= minRedactedSecretLength && !slices.Contains(s, text) {
			s = append(slices.Clip(s), text)
		}
	}
	return s
}

// listSecretEncodings are a secret as it is, and as an ERP may quote it from a URL, a form or a page.
func listSecretEncodings(secret string) []string {
	return []string{secret, escapeQuery(secret), url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret)}
}

// withCookies adds the cookies that a reply keeps from scripts. The others hold such things as a user's name.
func (s secrets) withCookies(header http.Header) secrets {
	for _, line := range header["Set-Cookie"] {
		if cookie, err := http.ParseSetCookie(line); err == nil && cookie.HttpOnly && len(cookie.Value) >= minRedactedSecretLength {
			s = s.withValues(listSecretEncodings(cookie.Value)...)
		}
	}
	return s
}

// redactString replaces secrets that overlap as one, so that no part of either is left.
func (s secrets) redactString(text string) string {
	found := s.findSpans(text, maxEscapeDepth)
	if found == nil {
		return text
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	var redacted strings.Builder
	done := 0
	for _, next := range found {
		if next.start >= done {
			redacted.WriteString(text[done:next.start] + redactedValue)
		}
		done = max(done, next.end)
	}
	return redacted.String() + text[done:]
}

type span struct{ start, end int }

// findSpans also looks behind JSON's escapes. An encoder may escape any character, so those spellings cannot be listed.
func (s secrets) findSpans(text string, escapeDepth int) (found []span) {
	if len(text) < minRedactedSecretLength {
		return nil
	}
	for _, secret := range s {
		for from := 0; ; {
			skipped := strings.Index(text[from:], secret)
			if skipped < 0 {
				break
			}
			found = append(found, span{from + skipped, from + skipped + len(secret)})
			from += skipped + len(secret)
		}
	}
	if len(s) == 0 || escapeDepth == 0 || !strings.Contains(text, `\`) {
		return found
	}
	behind := s.findSpans(unescape(text, func(int) {}), escapeDepth-1)
	if behind == nil {
		return found
	}
	var origins []int
	unescape(text, func(origin int) { origins = append(origins, origin) })
	origins = append(origins, len(text))
	for _, inner := range behind {
		found = append(found, span{origins[inner.start], origins[inner.end]})
	}
	return found
}

// unescape undoes JSON's escapes anywhere in a text, and tells where each byte of the result came from.
func unescape(text string, from func(origin int)) string {
	plain := make([]byte, 0, len(text))
	for i := 0; i < len(text); {
		before := len(plain)
		char, width := readEscape(text[i:])
		if width == 0 {
			plain, width = append(plain, text[i]), 1
		} else {
			plain = utf8.AppendRune(plain, char)
		}
		for range len(plain) - before {
			from(i)
		}
		i += width
	}
	return string(plain)
}

// readEscape reads the escape that a text starts with. The width is 0 if there is none.
func readEscape(text string) (char rune, width int) {
	if len(text) < 2 || text[0] != '\\' {
		return 0, 0
	}
	if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	first, ok := readCodeUnit(text)
	if !ok {
		return 0, 0
	}
	second, _ := readCodeUnit(text[codeUnitWidth:])
	if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
		return pair, 2 * codeUnitWidth
	}
	return first, codeUnitWidth
}

func readCodeUnit(text string) (rune, bool) {
	if len(text) < codeUnitWidth || !strings.HasPrefix(text, `\u`) {
		return 0, false
	}
	unit, err := strconv.ParseUint(text[2:codeUnitWidth], 16, 16)
	return rune(unit), err == nil
}

// redactValue gives a value without the secrets that the ERP has echoed into it, and with each number a json.Number.
// It shares what it need not change.
func (s secrets) redactValue(value any) any {
	if !s.needsRedaction(value) {
		return value
	}
	return s.copyRedacted(value)
}

func (s secrets) needsRedaction(value any) bool {
	switch value := value.(type) {
	case string:
		return s.findSpans(value, maxEscapeDepth) != nil
	case []any:
		return slices.ContainsFunc(value, s.needsRedaction)
	case map[string]any:
		for key, field := range value {
			if s.findSpans(key, maxEscapeDepth) != nil || s.needsRedaction(field) {
				return true
			}
		}
		return value == nil
	case nil, bool, json.Number:
		return false
	default:
		return true
	}
}

func (s secrets) copyRedacted(value any) any {
	switch typed := value.(type) {
	case string:
		return s.redactString(typed)
	case []any:
		copied := make([]any, len(typed))
		for i, element := range typed {
			copied[i] = s.copyRedacted(element)
		}
		return copied
	case map[string]any:
		copied := make(map[string]any, len(typed))
		for key, field := range typed {
			copied[s.redactString(key)] = s.copyRedacted(field)
		}
		return copied
	default:
		return jsonvalue.Scalar(value)
	}
}
