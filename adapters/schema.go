package adapters

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
)

// The arguments that the proxy adds to a tool's own.
const (
	ArgIdempotencyKey = "idempotency_key"
	ArgRepeatOf       = "repeat_of"
	ArgOrg            = "org"
	ArgCursor         = "cursor"
	ArgLimit          = "limit"
)

var schemaKeywords = []string{
	"type", "properties", "required", "additionalProperties", "items", "prefixItems", "enum", "const", "format", "pattern",
	"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems",
	"maxItems", "uniqueItems", "minProperties", "maxProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else",
	"dependentRequired", "propertyNames", "patternProperties", "contains", "minContains", "maxContains", "default",
	"title", "description", "examples", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType", "$comment",
}

// ListArgumentNames lists the tool's argument names.
func (t *Tool) ListArgumentNames() []string { return slices.Sorted(maps.Keys(getProperties(t.Input))) }

// IsNumber reports whether an argument is a number by the time policy sees it.
func (t *Tool) IsNumber(argument string) bool {
	property, _ := getProperties(t.Input)[argument].(map[string]any)
	return property["format"] == "decimal" || property["type"] == "number" || property["type"] == "integer"
}

func getProperties(schema map[string]any) map[string]any {
	properties, _ := schema["properties"].(map[string]any)
	return properties
}

// compileSchemas turns the written schemas into those that are published, and compiles their validators.
func (t *Tool) compileSchemas(cached validatorCache) {
	inputAt, outputAt := t.Place.Key("input"), t.Place.Key("output")
	t.Input, t.Output = normalizeRootSchema(inputAt, t.Input), normalizeRootSchema(outputAt, t.Output)
	if getProperties(t.Input) == nil {
		if node := inputAt.Key("properties"); node.IsPresent() {
			node.Errorf("expected lines of name: schema here")
		}
		t.Input["properties"] = map[string]any{}
	}
	t.addProxyArguments(inputAt)
	walkSchemas(inputAt, t.Input, closeSchema)
	walkSchemas(outputAt, t.Output, relaxSchema)
	t.Output["type"] = "object"
	if properties := getProperties(t.Output); t.Paging != nil && properties != nil {
		properties["nextCursor"] = map[string]any{"type": "string", "description": "Pass this as cursor to get the next page."}
	}

	// Decimals are validated once they are numbers, so that minimum and the like apply.
	numeric, _ := jsonvalue.MapLeaves(t.Input, func(leaf any) any { return leaf }).(map[string]any)
	walkSchemas(inputAt, numeric, makeNumeric)
	t.input = cached.compile(inputAt, numeric)
	checkDefaults(inputAt, t.input)
	if outputAt.IsPresent() {
		t.output = cached.compile(outputAt, t.Output)
	}
}

func makeNumeric(node source.Node, schema map[string]any) {
	format, _ := schema["format"].(string)
	if format != "decimal" {
		// Other formats are open-ended, but a misspelt decimal would reach policy as a string.
		if _, numericValue := source.FindNearest(format, []string{"decimal"}); numericValue {
			node.Key("format").RequireOneOf("format", format, []string{"decimal"})
		}
		return
	}
	types, _ := schema["type"].([]any)
	schema["type"] = "number"
	if slices.Contains(types, "null") {
		schema["type"] = []any{"number", "null"}
	}
	for _, keyword := range []string{"enum", "const"} {
		if values, ok := schema[keyword]; ok {
			schema[keyword] = jsonvalue.MapLeaves(values, func(value any) any {
				if number, err := money.Parse(jsonvalue.Text(value)); err == nil {
					return number.Number()
				}
				return value
			})
		}
	}
}

// checkDefaults finds at load what would refuse every call that leaves the argument out.
func checkDefaults(node source.Node, schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	for name, property := range schema.Properties {
		node := node.Key("properties").Key(name)
		checkDefaults(node, property)
		if property.Default == nil {
			continue
		}
		var validationErrors []validationError
		if value := canonicalizeValue(property, *property.Default, nil, &validationErrors); validationErrors == nil {
			validationErrors = collectValidationErrors(property.Validate(value))
		}
		if validationErrors != nil {
			node.Key("default").Errorf("the default is not valid: %s", validationErrors[0])
		}
	}
	checkDefaults(node.Key("items"), schema.Items2020)
}

func normalizeRootSchema(node source.Node, schema map[string]any) map[string]any {
	if schema == nil {
		schema = map[string]any{}
	}
	if kind, ok := schema["type"]; ok && kind != "object" {
		node.Key("type").Errorf("the root of a schema must have type: object")
	}
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		if _, ok := schema[keyword]; ok {
			node.Key(keyword).Errorf("clients drop a tool with %s at the root; move it into a property", keyword)
		}
	}
	schema["type"] = "object"
	delete(schema, "$schema")
	return schema
}

func (t *Tool) addProxyArguments(node source.Node) {
	added := map[string]any{}
	if t.Effect != Read {
		added[ArgIdempotencyKey] = map[string]any{"type": "string", "maxLength": json.Number("200"), "description": "A unique value " +
			"that you make up for this write. When you retry, reuse the same key: you get the first result, and nothing is written twice."}
		added[ArgRepeatOf] = map[string]any{"type": "string", "maxLength": json.Number("200"), "description": "Only when the user " +
			"wants the same write made a second time: the call id that the duplicate refusal named. Never use it to retry."}
	}
	if t.Paging != nil {
		added[ArgCursor] = map[string]any{"type": "string", "description": "The nextCursor of the previous page, with the other arguments unchanged."}
		added[ArgLimit] = map[string]any{
			"type": "integer", "minimum": json.Number("1"), "maximum": json.Number(strconv.Itoa(t.Paging.MaxSize)),
			"description": "How many to return; " + strconv.Itoa(t.Paging.Size) + " by default.",
		}
	}
	properties := getProperties(t.Input)
	for name := range properties {
		if added[name] != nil || name == ArgOrg || name == ArgIdempotencyKey || name == ArgRepeatOf {
			node.Key("properties").Key(name).Errorf("the proxy itself takes the argument %q; choose another name", name)
		}
	}
	maps.Copy(properties, added)
}

// walkSchemas visits a schema and those inside it that describe a part of the value.
func walkSchemas(node source.Node, value any, visit func(source.Node, map[string]any)) {
	schema, ok := value.(map[string]any)
	if !ok {
		return
	}
	for keyword := range schema {
		switch {
		case keyword == "$ref" || keyword == "$defs":
			node.Key(keyword).Errorf("many clients cannot follow %s; write the schema in place, or use a YAML anchor", keyword)
		case keyword == "x-mcp-header":
			node.Key(keyword).Errorf("x-mcp-header would copy an argument into a header, where no mask keeps it from a log; remove it")
		case !strings.HasPrefix(keyword, "x-"):
			node.Key(keyword).RequireOneOf("schema keyword", keyword, schemaKeywords)
		}
	}
	visit(node, schema)
	for _, keyword := range []string{"properties", "patternProperties"} {
		properties, _ := schema[keyword].(map[string]any)
		for name, property := range properties {
			walkSchemas(node.Key(keyword).Key(name), property, visit)
		}
	}
	for _, keyword := range []string{"not", "if", "then", "else", "contains", "propertyNames"} {
		walkSchemas(node.Key(keyword), schema[keyword], func(source.Node, map[string]any) {}) // for its keywords alone
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		walkSchemas(node.Key(keyword), schema[keyword], visit)
	}
	for _, keyword := range []string{"prefixItems", "anyOf", "oneOf", "allOf"} {
		branches, _ := schema[keyword].([]any)
		for i, branch := range branches {
			walkSchemas(node.Key(keyword).Index(i), branch, visit)
		}
	}
}

// closeSchema makes an object refuse the properties that it does not name.
func closeSchema(node source.Node, schema map[string]any) {
	if properties := getProperties(schema); properties != nil && schema["additionalProperties"] == nil {
		schema["additionalProperties"] = false
		required, _ := schema["required"].([]any)
		for _, name := range required {
			node.Key("required").RequireOneOf("property", jsonvalue.Text(name), slices.Collect(maps.Keys(properties)))
		}
	}
	if schema["type"] == "array" && schema["items"] == nil {
		schema["items"] = map[string]any{}
	}
}

// relaxSchema lets a result conform when a mask has removed a field or the ERP has left it null.
func relaxSchema(_ source.Node, schema map[string]any) {
	delete(schema, "required")
	delete(schema, "minProperties")
	if branches, ok := schema["oneOf"]; ok { // null would fit them all
		schema["anyOf"] = branches
		delete(schema, "oneOf")
	}
	if value, ok := schema["const"]; ok {
		schema["enum"] = []any{value}
		delete(schema, "const")
	}
	if kind, ok := schema["type"].(string); ok {
		schema["type"] = []any{kind}
	}
	for keyword, null := range map[string]any{"type": "null", "enum": nil} {
		if values, ok := schema[keyword].([]any); ok && !slices.Contains(values, null) {
			schema[keyword] = append(values, null)
		}
	}
}

func compileSchema(node source.Node, schema map[string]any) *jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.AssertFormat()
	compiler.RegisterFormat(&jsonschema.Format{Name: "decimal", Validate: func(any) error { return nil }})
	err := compiler.AddResource("urn:tool", schema)
	var compiled *jsonschema.Schema
	if err == nil {
		compiled, err = compiler.Compile("urn:tool")
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if validationErrors := collectValidationErrors(invalid.Err); len(validationErrors) > 0 {
			for _, key := range validationErrors[0].path {
				node = node.Key(key)
			}
			err = errors.New(validationErrors[0].String())
		}
	}
	if err != nil {
		node.Errorf("not a valid JSON Schema: %v", err)
	}
	return compiled
}
