package script

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
)

const (
	maxSafeInteger = 1<<53 - 1
	// A float holds this many digits. Its errors show in the digits beyond, or as a long fraction.
	floatDigits           = 15
	maxFloatDecimalPlaces = 6
)

// ConvertResult copies a tool's result for a script. A number becomes a string, unless it is a whole one that a float holds.
// Where the schema allows fractions it always does, so that a field's type does not depend on its value.
func ConvertResult(schema map[string]any, result any) any {
	return mapLeaves(collectSchemas(schema), result, nil, func(leaf any, current schemas, _ []string) any {
		if number, isNumber := leaf.(json.Number); isNumber && (!isSafeInteger(string(number)) || current.isDecimal() || current.allowsType("number")) {
			return string(number)
		}
		return leaf
	})
}

// ConvertArguments copies a script's arguments for a tool. A string becomes a number again where the schema takes only those.
// Its error, for the model, names a value that float arithmetic may have changed.
func ConvertArguments(schema, input map[string]any) (args map[string]any, err error) {
	args, _ = mapLeaves(collectSchemas(schema), input, nil, func(leaf any, current schemas, path []string) any {
		text, isString := leaf.(string)
		numeric := current.allowsType("number") || current.allowsType("integer")
		if isString && !numeric && !current.isDecimal() {
			return leaf
		}
		if inexact := checkExact(leaf); inexact != nil && err == nil {
			err = fmt.Errorf("%.200s: %w", strings.Join(path, "."), inexact)
		}
		if _, notNumber := money.Parse(text); notNumber == nil && numeric && !current.allowsType("string") {
			return json.Number(text)
		}
		return leaf
	}).(map[string]any)
	return args, err
}

func isSafeInteger(text string) bool {
	whole, err := strconv.ParseInt(text, 10, 64)
	return err == nil && -maxSafeInteger <= whole && whole <= maxSafeInteger
}

// checkExact refuses a number with the marks of float arithmetic, also one that was turned into a string.
func checkExact(value any) error {
	text := jsonvalue.Text(value)
	float, err := strconv.ParseFloat(text, 64)
	if err != nil || isSafeInteger(text) {
		return nil
	}
	shortest := strconv.FormatFloat(float, 'f', -1, 64)
	whole, fraction, _ := strings.Cut(shortest, ".")
	digits := len(strings.TrimLeft(whole+fraction, "-0"))
	if _, isString := value.(string); isString {
		// A float is written in its shortest form, so a string in any other did not come from one.
		exponential := strings.Replace(strconv.FormatFloat(float, 'e', -1, 64), "e-0", "e-", 1)
		if text != shortest && text != exponential || len(fraction) <= maxFloatDecimalPlaces || digits < floatDigits-1 {
			return nil
		}
	} else if len(fraction) <= maxFloatDecimalPlaces && digits <= floatDigits {
		return nil
	}
	return fmt.Errorf("%s looks like the result of float arithmetic, which is not exact; keep amounts and large ids as strings, "+
		"and compute with countersign.decimal", text)
}

// calculate(operation, operands) is countersign.decimal.
func calculate(args []any) (any, error) {
	input := toStringArguments(args)
	if len(input[1]) > maxThrownBytes {
		return nil, errors.New("these decimals are too long")
	}
	decoded, _ := jsonvalue.Decode([]byte(input[1]), maxDepth) // the operands then fail as null
	var values [2]any
	list, _ := decoded.([]any)
	copy(values[:], list)
	var operands [2]money.Decimal
	for i, value := range values {
		var err error
		if operands[i], err = money.ParseComputed(jsonvalue.Text(value)); err != nil {
			return nil, fmt.Errorf("%.100s: %w", jsonvalue.Text(value), err)
		}
		if err := checkExact(value); err != nil {
			return nil, err
		}
	}
	switch a, b := operands[0], operands[1]; input[0] {
	case "add":
		return a.Add(b).String(), nil
	case "sub":
		return a.Sub(b).String(), nil
	case "mul":
		return a.Mul(b).String(), nil
	case "div":
		quotient, err := a.Quo(b)
		return quotient.Reduced().String(), err
	case "round":
		decimalPlaces, err := strconv.ParseUint(b.String(), 10, 8)
		if err != nil || decimalPlaces > money.MaxDigits {
			return nil, fmt.Errorf("round takes 0 to %d places", money.MaxDigits)
		}
		return a.Round(uint8(decimalPlaces)).String(), nil
	default:
		return strconv.Itoa(a.Cmp(b)), nil
	}
}

// schemas is all the JSON Schemas that may describe one value.
type schemas []map[string]any

func collectSchemas(value any) schemas {
	schema, ok := value.(map[string]any)
	if !ok {
		return nil
	}
	all := schemas{schema}
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		branches, _ := schema[keyword].([]any)
		for _, branch := range branches {
			all = append(all, collectSchemas(branch)...)
		}
	}
	return all
}

func (all schemas) isDecimal() bool {
	return slices.ContainsFunc(all, func(schema map[string]any) bool { return schema["format"] == "decimal" })
}

func (all schemas) allowsType(kind string) bool {
	return slices.ContainsFunc(all, func(schema map[string]any) bool {
		kinds, _ := schema["type"].([]any)
		return schema["type"] == kind || slices.Contains(kinds, any(kind))
	})
}

func (all schemas) getProperty(name string) (children schemas) {
	for _, schema := range all {
		if properties, _ := schema["properties"].(map[string]any); properties[name] != nil {
			children = append(children, collectSchemas(properties[name])...)
		} else {
			children = append(children, collectSchemas(schema["additionalProperties"])...)
		}
	}
	return children
}

func (all schemas) getItem(index int) (children schemas) {
	for _, schema := range all {
		if first, _ := schema["prefixItems"].([]any); index < len(first) {
			children = append(children, collectSchemas(first[index])...)
		} else {
			children = append(children, collectSchemas(schema["items"])...)
		}
	}
	return children
}

// mapLeaves is jsonvalue.MapLeaves, with each scalar's schemas and path.
func mapLeaves(current schemas, value any, path []string, transform func(leaf any, current schemas, path []string) any) any {
	switch value := value.(type) {
	case []any:
		copied := make([]any, len(value))
		for i, element := range value {
			copied[i] = mapLeaves(current.getItem(i), element, append(path, strconv.Itoa(i)), transform)
		}
		return copied
	case map[string]any:
		copied := make(map[string]any, len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			copied[name] = mapLeaves(current.getProperty(name), value[name], append(path, name), transform)
		}
		return copied
	default:
		return transform(value, current, path)
	}
}
