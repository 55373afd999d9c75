package adapters

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
)

// maxValidationErrors bounds what one refusal lists.
const maxValidationErrors = 5

// Validate makes the one canonical value of a call's arguments, which both policy and the ERP get.
// Its error is for the model.
func (t *Tool) Validate(arguments map[string]any) (map[string]any, error) {
	var validationErrors []validationError
	args, _ := canonicalizeValue(t.input, arguments, nil, &validationErrors).(map[string]any)
	if validationErrors == nil {
		validationErrors = collectValidationErrors(t.input.Validate(args))
	}
	if validationErrors == nil {
		return args, nil
	}
	sortValidationErrors(validationErrors)
	var texts []string
	for _, violation := range validationErrors[:min(len(validationErrors), maxValidationErrors)] {
		texts = append(texts, violation.String())
	}
	return nil, errors.New(strings.Join(texts, "; "))
}

type validationError struct {
	path    []string
	message string
}

func (p validationError) String() string {
	if len(p.path) == 0 {
		return truncateString(p.message)
	}
	return truncateString(strings.Join(p.path, ".") + ": " + p.message)
}

func sortValidationErrors(validationErrors []validationError) {
	slices.SortFunc(validationErrors, func(a, b validationError) int {
		return cmp.Or(slices.Compare(a.path, b.path), strings.Compare(a.message, b.message))
	})
}

func collectValidationErrors(err error) (validationErrors []validationError) {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	}
	for _, cause := range invalid.Causes {
		validationErrors = append(validationErrors, collectValidationErrors(cause)...)
	}
	if validationErrors != nil {
		sortValidationErrors(validationErrors)
		return validationErrors
	}
	return []validationError{{invalid.InstanceLocation, describeSchemaError(invalid.ErrorKind)}}
}

// describeSchemaError words the bounds itself, since the library prints them as floats.
func describeSchemaError(errorKind jsonschema.ErrorKind) string {
	digits := func(number *big.Rat) string {
		decimalPlaces, _ := number.FloatPrec()
		return number.FloatString(decimalPlaces)
	}
	switch errorKind := errorKind.(type) {
	case *kind.Required:
		return "missing " + strings.Join(errorKind.Missing, ", ")
	case *kind.Minimum:
		return "must be at least " + digits(errorKind.Want)
	case *kind.Maximum:
		return "must be at most " + digits(errorKind.Want)
	case *kind.ExclusiveMinimum:
		return "must be above " + digits(errorKind.Want)
	case *kind.ExclusiveMaximum:
		return "must be below " + digits(errorKind.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + digits(errorKind.Want)
	default:
		return errorKind.LocalizedString(message.NewPrinter(language.English))
	}
}

// canonicalizeValue copies a value with its decimals as numbers, its numbers written out, and its defaults filled in.
// schema is nil where nothing describes the value.
func canonicalizeValue(schema *jsonschema.Schema, value any, path []string, validationErrors *[]validationError) any {
	if schema == nil {
		schema = &jsonschema.Schema{}
	}
	if branches := slices.Concat(schema.AnyOf, schema.OneOf); branches != nil {
		value = canonicalizeByMatchingBranch(branches, value)
	}
	for _, branch := range schema.AllOf {
		value = canonicalizeValue(branch, value, path, validationErrors)
	}
	switch value := value.(type) {
	case map[string]any:
		return canonicalizeObject(schema, value, path, validationErrors)
	case []any:
		array := make([]any, len(value))
		for i, element := range value {
			items := schema.Items2020
			if i < len(schema.PrefixItems) {
				items = schema.PrefixItems[i]
			}
			array[i] = canonicalizeValue(items, element, append(path, strconv.Itoa(i)), validationErrors)
		}
		return array
	case json.Number:
		return canonicalizeNumber(schema, string(value), path, validationErrors)
	case string:
		if isDecimal(schema) {
			return canonicalizeNumber(schema, value, path, validationErrors)
		}
	}
	return value
}

func canonicalizeByMatchingBranch(branches []*jsonschema.Schema, value any) any {
	for _, branch := range branches {
		var validationErrors []validationError
		if candidate := canonicalizeValue(branch, value, nil, &validationErrors); validationErrors == nil && branch.Validate(candidate) == nil {
			return candidate
		}
	}
	return value
}

func canonicalizeObject(schema *jsonschema.Schema, input map[string]any, path []string, validationErrors *[]validationError) map[string]any {
	object := make(map[string]any, len(input))
	for name, value := range input {
		if property, allowed := findPropertySchema(schema, name); allowed {
			object[name] = canonicalizeValue(property, value, append(path, name), validationErrors)
		} else if len(*validationErrors) < maxValidationErrors {
			hint := source.SuggestName(name, slices.Collect(maps.Keys(schema.Properties)))
			*validationErrors = append(*validationErrors, validationError{slices.Clone(path), fmt.Sprintf("unknown argument %.100q; %s", name, hint)})
		}
	}
	for name, property := range schema.Properties {
		if _, ok := input[name]; !ok && property.Default != nil {
			object[name] = canonicalizeValue(property, *property.Default, append(path, name), validationErrors)
		}
	}
	return object
}

func findPropertySchema(schema *jsonschema.Schema, name string) (property *jsonschema.Schema, allowed bool) {
	if property, ok := schema.Properties[name]; ok {
		return property, true
	}
	for pattern, property := range schema.PatternProperties {
		if pattern.MatchString(name) {
			return property, true
		}
	}
	property, _ = schema.AdditionalProperties.(*jsonschema.Schema)
	return property, schema.AdditionalProperties != false
}

func isDecimal(schema *jsonschema.Schema) bool {
	return schema.Format != nil && schema.Format.Name == "decimal"
}

func canonicalizeNumber(schema *jsonschema.Schema, text string, path []string, validationErrors *[]validationError) json.Number {
	number, err := money.Parse(text)
	if err == nil && isDecimal(schema) && schema.Pattern != nil && !schema.Pattern.MatchString(number.String()) {
		err = fmt.Errorf("does not match %s", schema.Pattern)
	}
	if err != nil {
		*validationErrors = append(*validationErrors, validationError{slices.Clone(path), err.Error()})
	}
	if !isDecimal(schema) && number.IsInteger() {
		number = number.Reduced() // 7.0 in a path would be another spelling of 7
	}
	return number.Number()
}

// truncateString bounds a text that may quote the caller or the ERP.
func truncateString(text string) string {
	const maxLength = 1000
	if len(text) <= maxLength {
		return text
	}
	return strings.ToValidUTF8(text[:maxLength], "") + "…"
}
