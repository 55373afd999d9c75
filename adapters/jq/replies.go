package jq

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// maxSafeInteger is the largest whole number that JavaScript keeps apart from its neighbours.
const maxSafeInteger = 1<<53 - 1

func quoteNumbers(input any, args []any) (any, error) {
	names, ok := args[0].([]any)
	if !ok {
		return nil, errors.New("quote_numbers takes an array of field names")
	}
	forcedNames := make(map[string]bool, len(names))
	for _, name := range names {
		forcedNames[jsonvalue.Text(name)] = true
	}
	return quoteValue(input, false, forcedNames), nil
}

func quoteValue(value any, named bool, forcedNames map[string]bool) any {
	switch value := jsonvalue.Scalar(value).(type) {
	case []any:
		copied := make([]any, len(value))
		for i, element := range value {
			copied[i] = quoteValue(element, named, forcedNames)
		}
		return copied
	case map[string]any:
		copied := make(map[string]any, len(value))
		for name, field := range value {
			copied[name] = quoteValue(field, forcedNames[name], forcedNames)
		}
		return copied
	case json.Number:
		if whole, err := strconv.ParseInt(string(value), 10, 64); named || err != nil || whole > maxSafeInteger || whole < -maxSafeInteger {
			return string(value)
		}
		return value
	default:
		return value
	}
}

// normalizeODataRecords takes the protocol's wrappers and links, which name the ERP's address, out of a reply.
func normalizeODataRecords(value any) any {
	switch value := value.(type) {
	case []any:
		copied := make([]any, len(value))
		for i, element := range value {
			copied[i] = normalizeODataRecords(element)
		}
		return copied
	case map[string]any:
		copied := make(map[string]any, len(value))
		for name, field := range value {
			object, _ := field.(map[string]any)
			if object["__deferred"] == nil && !strings.HasPrefix(name, "__") && !strings.Contains(name, "@odata.") && !strings.HasPrefix(name, "odata.") {
				copied[name] = normalizeODataRecords(field)
			}
		}
		if results, ok := copied["results"].([]any); ok && len(copied) == 1 {
			return results
		}
		return copied
	case string:
		if odataDate.MatchString(value) {
			if timestamp, err := toTime(value); err == nil {
				return timestamp.UTC().Format(time.RFC3339Nano)
			}
		}
	}
	return value
}
