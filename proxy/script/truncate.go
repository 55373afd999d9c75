package script

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// maxTruncations bounds how many lists one result may lose records of.
const maxTruncations = 10

// truncateResult makes an outcome of a script's compact JSON, which it cuts after whole records until it fits.
// It works on the text, since values would take many times the memory.
func truncateResult(result []byte, maxBytes int) (outcome Outcome) {
	if len(result) == 0 {
		return outcome
	}
	if !isShallowJSON(result) {
		return newFailedOutcome("The script's result is nested more than %d deep, or has a key that is not valid text.", maxDepth)
	}
	size := len(result)
	for len(result) > maxBytes {
		truncated, truncationNote := dropTrailingRecords(result, len(result)-maxBytes, "result")
		if truncationNote == "" || len(outcome.Truncations) == maxTruncations {
			return newFailedOutcome("The script's result has %d bytes, and cannot be cut at a record to the %d that fit. Return less, or return a list.", size, maxBytes)
		}
		result, outcome.Truncations = truncated, append(outcome.Truncations, truncationNote)
	}
	outcome.Result = result
	return outcome
}

func isShallowJSON(text []byte) bool {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(text)); ; {
		if _, err := decoder.ReadToken(); err != nil || decoder.StackDepth() > maxDepth {
			return false
		}
		if decoder.StackDepth() == 0 {
			return int(decoder.InputOffset()) == len(text)
		}
	}
}

// dropTrailingRecords drops the last records of the list that it finds by going into the largest field. cut is empty if there is none.
func dropTrailingRecords(value []byte, excess int, path string) (truncated []byte, truncationNote string) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value))
	opening, _ := decoder.ReadToken() // fit has checked the text
	switch opening.Kind() {
	case '[':
		end, dropped := 1, 0
		for decoder.PeekKind() != ']' {
			_ = decoder.SkipValue()
			if int(decoder.InputOffset()) < len(value)-excess {
				end = int(decoder.InputOffset())
			} else {
				dropped++
			}
		}
		if dropped > 0 {
			return slices.Concat(value[:end], []byte("]")), fmt.Sprintf("%s lacks its last %d records.", truncateString(path, 200), dropped)
		}
	case '{':
		var name string
		var start, end int
		for decoder.PeekKind() != '}' {
			token, _ := decoder.ReadToken()
			key := token.String()
			if field, _ := decoder.ReadValue(); len(field) > end-start && (field.Kind() == '[' || field.Kind() == '{') {
				name, start, end = key, int(decoder.InputOffset())-len(field), int(decoder.InputOffset())
			}
		}
		if end > 0 {
			truncated, truncationNote = dropTrailingRecords(value[start:end], excess, path+"."+name)
			return slices.Concat(value[:start], truncated, value[end:]), truncationNote
		}
	}
	return value, ""
}
