package source

import (
	"encoding"
	"reflect"
)

// BuildSchema is a JSON Schema for the files that Decode reads into T, for editors. It knows their keys and types,
// and not the checks that follow decoding. A string type with a method Choices takes only those values.
func BuildSchema[T any](title string) map[string]any {
	definitions := map[string]any{}
	schema := buildStructSchema(reflect.TypeFor[T](), definitions)
	schema["$schema"], schema["title"], schema["definitions"] = "http://json-schema.org/draft-07/schema#", title, definitions
	return schema
}

// buildTypeSchema allows null everywhere, which Decode takes for an absent value.
func buildTypeSchema(t reflect.Type, definitions map[string]any) map[string]any {
	// Decode reads a scalar's text, so a number may be in quotes, or be a ${VARIABLE}.
	scalarOrString := func(kind, pattern string) map[string]any {
		return map[string]any{"type": []any{kind, "string", "null"}, "pattern": `^(` + pattern + `)$|\$\{`}
	}
	anyScalar := map[string]any{"type": []any{"string", "number", "boolean", "null"}}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return anyScalar
	}
	switch t.Kind() {
	case reflect.Pointer:
		return buildTypeSchema(t.Elem(), definitions)
	case reflect.Struct:
		name := t.String()
		if t.Name() == "" {
			return buildStructSchema(t, definitions)
		}
		if definitions[name] == nil {
			definitions[name] = true // ends the recursion of a type that holds itself
			definitions[name] = buildStructSchema(t, definitions)
		}
		return map[string]any{"$ref": "#/definitions/" + name}
	case reflect.Map:
		return map[string]any{"type": []any{"object", "null"}, "additionalProperties": buildTypeSchema(t.Elem(), definitions)}
	case reflect.Slice:
		return map[string]any{"type": []any{"array", "null"}, "items": buildTypeSchema(t.Elem(), definitions)}
	case reflect.Bool:
		return scalarOrString("boolean", `true|True|TRUE|false|False|FALSE|[Yy](es|ES)?|[Nn][Oo]?|[Oo]([Nn]|ff|FF)`)
	case reflect.Int:
		return scalarOrString("integer", `[0-9]+`)
	case reflect.Float64:
		return scalarOrString("number", `[0-9.eE+-]+`)
	case reflect.Int64:
		return map[string]any{"type": []any{"string", "null"}, "description": "A duration such as 30s, 15m, 24h or 90d."}
	case reflect.String:
		if choices := listChoices(t); choices != nil {
			return map[string]any{"enum": append(choices, nil)}
		}
		return anyScalar
	default:
		return map[string]any{}
	}
}

func listChoices(t reflect.Type) (choices []any) {
	if method, ok := t.MethodByName("Choices"); ok {
		for _, choice := range method.Func.Call([]reflect.Value{reflect.Zero(t)})[0].Seq2() {
			choices = append(choices, choice.String())
		}
	}
	return choices
}

func buildStructSchema(t reflect.Type, definitions map[string]any) map[string]any {
	properties := map[string]any{}
	for name, index := range indexFieldsByKey(t) {
		properties[name] = buildTypeSchema(t.FieldByIndex(index).Type, definitions)
	}
	return map[string]any{
		"type": []any{"object", "null"}, "properties": properties,
		"patternProperties": map[string]any{"^" + ignoredPrefix: true}, "additionalProperties": false,
	}
}
