package jq

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/itchyny/gojq"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// ErrNotAllowed reports a value that an allow-list refused. Its text quotes only the adapter.
var ErrNotAllowed = errors.New("a value is not of the form that the ERP takes")

// NotAllowedError is an ErrNotAllowed that says what would be allowed.
type NotAllowedError string

func (n NotAllowedError) Error() string { return ErrNotAllowed.Error() + ": " + string(n) }

func (n NotAllowedError) Unwrap() error { return ErrNotAllowed }

var (
	guid        = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)
)

func newEscapeFunctions() []gojq.CompilerOption {
	return []gojq.CompilerOption{
		newFunction("plain", 0, func(input any, _ []any) (any, error) { return input, nil }),
		newFunction("odata", 0, escapeOData),
		newFunction("odata_v2", 0, escapeOData),
		newFunction("odata", 1, newTypedODataFunction(map[string]string{"guid": "%s", "date": "%s"})),
		newFunction("odata_v2", 1, newTypedODataFunction(map[string]string{"guid": "guid'%s'", "date": "datetime'%sT00:00:00'", "decimal": "%sM"})),
		newStringFunction("like", likeEscaper.Replace),
		newStringFunction("sqlfilter", escapeSQLFilter),
		newFunction("only", 1, requirePattern),
		newFunction("all_of", 0, joinClauses),
	}
}

func newStringFunction(name string, change func(string) string) gojq.CompilerOption {
	return newFunction(name, 0, func(input any, _ []any) (any, error) {
		text, ok := input.(string)
		if !ok {
			return nil, fmt.Errorf("%s takes a string, not %s", name, gojq.TypeOf(input))
		}
		return change(text), nil
	})
}

func escapeOData(input any, _ []any) (any, error) {
	switch input := input.(type) {
	case string:
		return "'" + strings.ReplaceAll(input, "'", "''") + "'", nil
	case []any, map[string]any:
		return nil, errors.New("an OData literal cannot be an " + gojq.TypeOf(input))
	default:
		return jsonvalue.Text(input), nil
	}
}

func newTypedODataFunction(formats map[string]string) func(any, []any) (any, error) {
	return func(input any, args []any) (any, error) {
		kind, text := jsonvalue.Text(args[0]), jsonvalue.Text(input)
		var valid bool
		switch kind {
		case "guid":
			valid = guid.MatchString(text)
		case "date":
			date, err := toDate(input)
			text, valid = date.Format(time.DateOnly), err == nil
		case "decimal":
			number, err := toDecimal(input)
			text, valid = number.String(), err == nil
		}
		if formats[kind] == "" {
			return nil, errors.New("not an OData type of this version")
		}
		if !valid {
			return nil, NotAllowedError("a " + kind)
		}
		return fmt.Sprintf(formats[kind], text), nil
	}
}

// escapeSQLFilter turns what the language cannot quote into LIKE's wildcard for one character.
func escapeSQLFilter(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .@-", r) {
			return r
		}
		return '_'
	}, text)
}

func requirePattern(input any, args []any) (any, error) {
	pattern := jsonvalue.Text(args[0])
	allowed, err := regexp.MatchString(`^(?:`+pattern+`)$`, jsonvalue.Text(input))
	if err != nil {
		return nil, errors.New("only takes a regular expression")
	}
	if _, isString := input.(string); !allowed || !isString && !isNumber(input) {
		return nil, NotAllowedError(pattern)
	}
	return input, nil
}

func joinClauses(input any, _ []any) (any, error) {
	clauses, ok := input.([]any)
	if !ok {
		return nil, errors.New("all_of takes an array of clauses")
	}
	var parts []string
	for _, clause := range clauses {
		if clause != nil {
			parts = append(parts, "("+jsonvalue.Text(clause)+")")
		}
	}
	if parts == nil {
		return nil, nil
	}
	return strings.Join(parts, " and "), nil
}
