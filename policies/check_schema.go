package policies

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

var proxyPermissions = []string{"call.repeat", "mcp.use", "mcp.send", "budget.approve"}

// symbolTable is the names of one sort that exist.
type symbolTable struct {
	kind            string
	names           map[string]toolSet // with the tools that bear each, if ofTool
	isToolAttribute bool
}

func newSymbolTable(kind string, names ...string) *symbolTable {
	v := &symbolTable{kind: kind, names: map[string]toolSet{}}
	for _, name := range names {
		v.names[name] = toolSet{}
	}
	return v
}

func (v *symbolTable) listNames() []string { return config.SortedKeys(v.names) }

// typeEnv is all that a policy can name: the input of every tool, and the configuration's words.
type typeEnv struct {
	input               *inferredType
	toolNames           []string // by bit; the tools of two adapters share a name's bit
	allTools, readTools toolSet
	tools               *symbolTable
	approvers           *symbolTable
}

// BuildInputSchema is the JSON Schema of a policy's input, with the arguments and facts of all the tools.
func BuildInputSchema(c *config.Config, tools Catalogue) map[string]any {
	schema := buildJSONSchema(typeUnion{newTypeEnv(c, tools.listTools()).input})
	schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	return schema
}

func newTypeEnv(c *config.Config, tools []*adapters.Tool) *typeEnv {
	w := &typeEnv{input: inferType("input", ast.MustInterfaceToValue(map[string]any{
		"caller": buildCallerInput(Caller{}, grants{}), "org": buildOrgInput(Caller{}, emptyOrg, nil), "tool": buildToolInput(&adapters.Tool{}),
		"now": 0, "repeat_of": "",
	}), true)}
	w.input.fields["repeat_of"][0].isPartial = true
	w.addTools(tools)
	w.addConfiguration(c)
	return w
}

func (w *typeEnv) getInputType(name string) *inferredType { return w.input.fields[name][0] }

func (w *typeEnv) addTools(tools []*adapters.Tool) {
	tools = slices.Clone(tools)
	for name, tool := range adapters.BuiltInTools() {
		// A rule about these could never apply: policy evaluates the call inside a wrapper, and org.events alone enables list_events.
		if tool.IsWrapper || name == "list_events" {
			continue
		}
		tools = append(tools, &adapters.Tool{Name: name, Effect: adapters.Read})
	}
	for _, tool := range tools {
		w.toolNames = append(w.toolNames, tool.Name)
	}
	w.toolNames = sortUnique(w.toolNames)
	w.tools = newSymbolTable("tool")
	symbolTables := map[string]*symbolTable{
		"name": w.tools, "module": newSymbolTable("module"), "permission": newSymbolTable("permission"),
		"effect": newSymbolTable("effect", string(adapters.Read), string(adapters.Write), string(adapters.Send)),
	}
	var args, facts, history typeUnion
	writers := newSymbolTable("tool with a resource or creates named")
	for _, tool := range tools {
		index, _ := slices.BinarySearch(w.toolNames, tool.Name)
		bit, fields := newSingleToolSet(index), buildToolInput(tool)
		w.allTools = w.allTools.union(bit)
		for field, symbols := range symbolTables {
			symbol, _ := fields[field].(string)
			symbols.names[symbol] = symbols.names[symbol].union(bit)
		}
		args.addSchema("input.args", buildArgumentsSchema(tool), bit, false)
		facts.addSchema("input.facts", buildFactsSchema(tool), bit, false)
		if tool.History.ReadsHistory() {
			history.addSchema("input.history", buildHistorySchema(), bit, false)
		}
		if tool.History.WritesHistory() {
			writers.names[tool.Name] = toolSet{}
		}
	}
	w.input.fields["args"], w.input.fields["facts"] = args, facts
	if history != nil {
		w.input.fields["history"], history[0].elements[0].fields["tool"][0].symbols = history, writers
	}
	w.readTools = symbolTables["effect"].names[string(adapters.Read)]
	for field, symbols := range symbolTables {
		symbols.isToolAttribute, w.getInputType("tool").fields[field][0].symbols = true, symbols
	}
}

func (w *typeEnv) addConfiguration(c *config.Config) {
	roles, granted := config.SortedKeys(c.Roles), slices.Clone(proxyPermissions)
	for _, role := range c.Roles {
		granted = append(granted, role.Grants...)
	}
	var orgNames []string
	vars := &inferredType{kind: "object", path: "input.org.vars", fields: map[string]typeUnion{}}
	for _, id := range config.SortedKeys(c.Orgs) {
		org := c.Orgs[id]
		orgNames = append(orgNames, org.Name)
		for name, role := range org.Roles {
			roles, granted = append(roles, name), append(granted, role.Grants...)
		}
		for name, variable := range org.Vars {
			own := inferType(vars.path+"."+name, ast.MustInterfaceToValue(variable), false)
			own.isPartial, own.isComplete = true, false
			vars.fields[name] = append(vars.fields[name], own)
		}
	}
	w.approvers = newSymbolTable("", append(granted, "self")...)
	needed := w.getInputType("tool").fields["permission"][0].symbols
	for _, permission := range granted {
		needed.names[permission] = needed.names[permission].union(toolSet{})
	}
	caller, org := w.getInputType("caller").fields, w.getInputType("org").fields
	caller["roles"][0].elements = typeUnion{{kind: "string", symbols: newSymbolTable("role", roles...)}}
	caller["permissions"][0].elements = typeUnion{{kind: "string", symbols: newSymbolTable("permission", needed.listNames()...)}}
	org["id"][0].symbols = newSymbolTable("organisation", config.SortedKeys(c.Orgs)...)
	org["name"][0].symbols = newSymbolTable("organisation named", orgNames...)
	org["vars"], org["apps"][0].elements = typeUnion{vars}, typeUnion{{kind: "string"}}
	budget := configuredBudget{Budget: &config.Budget{}}.buildInput()
	org["budgets"][0].elements = typeUnion{inferType("input.org.budgets[_]", ast.MustInterfaceToValue(budget), true)}
}

func buildArgumentsSchema(tool *adapters.Tool) map[string]any {
	if tool.Input == nil {
		return map[string]any{"type": "object", "additionalProperties": false}
	}
	schema := maps.Clone(tool.Input)
	properties, _ := schema["properties"].(map[string]any)
	properties = maps.Clone(properties)
	// The proxy takes these out before policy sees the arguments.
	delete(properties, adapters.ArgIdempotencyKey)
	delete(properties, adapters.ArgRepeatOf)
	schema["properties"] = properties
	return schema
}

func buildFactsSchema(tool *adapters.Tool) map[string]any {
	types := map[string]string{"boolean": "boolean", "decimal": "number", "integer": "number", "list": "array", "string": "string", "date": "string"}
	properties, required := map[string]any{}, []any{}
	for name, fact := range tool.Facts {
		properties[name] = map[string]any{"type": types[fact.Type], "items": map[string]any{"type": types[fact.Of]}}
		required = append(required, name)
	}
	return map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func buildHistorySchema() map[string]any {
	properties, required := map[string]any{}, []any{}
	for name, example := range buildHistoryInput([]ledger.Write{{}})[0].(map[string]any) {
		properties[name], required = map[string]any{"type": ast.ValueName(ast.MustInterfaceToValue(example))}, append(required, name)
	}
	return map[string]any{"type": "array", "items": map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false}}
}

// addSchema widens the value by one tool's JSON Schema.
func (v *typeUnion) addSchema(path string, described any, tool toolSet, optional bool) {
	schema, _ := described.(map[string]any)
	branched := false
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		branches, _ := schema[keyword].([]any)
		for _, branch := range branches {
			// A branch that only constrains, such as by `required`, adds nothing to name.
			if own, _ := branch.(map[string]any); getSchemaKinds(own) != nil || getSchemaKinds(schema) == nil && keyword != "allOf" {
				branched = true
				v.addSchema(path, branch, tool, optional)
			}
		}
	}
	kinds := getSchemaKinds(schema)
	if branched && schema["properties"] == nil && schema["items"] == nil {
		return
	}
	if kinds == nil {
		kinds = []string{""}
	}
	for _, kind := range kinds {
		index := slices.IndexFunc(*v, func(s *inferredType) bool { return s.kind == kind })
		if index < 0 {
			index, *v = len(*v), append(*v, &inferredType{kind: kind, path: path, dependsOnCall: true, fields: map[string]typeUnion{}})
		}
		s := (*v)[index]
		s.definedIn = s.definedIn.union(tool)
		if optional {
			s.optionalIn = s.optionalIn.union(tool)
		}
		s.addMembers(schema, tool)
	}
}

func (s *inferredType) addMembers(schema map[string]any, tool toolSet) {
	switch s.kind {
	case "array":
		first, _ := schema["prefixItems"].([]any)
		for _, item := range append(slices.Clone(first), schema["items"]) {
			s.elements.addSchema(s.path+"[_]", item, tool, false)
		}
	case "object":
		properties, _ := schema["properties"].(map[string]any)
		required, _ := schema["required"].([]any)
		for name, property := range properties {
			own, _ := property.(map[string]any)
			_, hasDefault := own["default"]
			field := s.fields[name]
			field.addSchema(s.path+"."+name, property, tool, !hasDefault && !slices.Contains(required, any(name)))
			s.fields[name] = field
		}
		if schema["additionalProperties"] != false || schema["patternProperties"] != nil {
			s.elements.addSchema(s.path+"[_]", nil, tool, false)
		}
	}
}

// getSchemaKinds is the Rego types of a value that has passed the schema, or nil for any.
func getSchemaKinds(schema map[string]any) (kinds []string) {
	types, isList := schema["type"].([]any)
	if !isList && schema["type"] != nil {
		types = []any{schema["type"]}
	}
	for _, name := range types {
		kind, _ := name.(string)
		if kind == "integer" || kind != "null" && schema["format"] == "decimal" {
			kind = "number"
		}
		kinds = append(kinds, kind)
	}
	switch {
	case kinds == nil && schema["format"] == "decimal":
		return []string{"number"}
	case kinds == nil && schema["properties"] != nil:
		return []string{"object"}
	}
	return sortUnique(kinds)
}

// buildJSONSchema says no more than OPA reads rightly: it takes an object with properties as closed, and a list of types as one.
func buildJSONSchema(v typeUnion) map[string]any {
	var kinds []string
	for _, s := range v {
		kinds = append(kinds, s.kind)
	}
	kinds = sortUnique(kinds)
	if len(kinds) != 1 || kinds[0] == "" {
		return map[string]any{}
	}
	schema := map[string]any{"type": kinds[0]}
	fields := map[string]typeUnion{}
	var others typeUnion
	for _, s := range v {
		others = append(others, s.elements...)
		for name, field := range s.fields {
			fields[name] = append(fields[name], field...)
		}
	}
	if kinds[0] == "array" {
		schema["items"] = buildJSONSchema(others)
	} else if kinds[0] == "object" && others == nil {
		properties := map[string]any{}
		for name, field := range fields {
			properties[name] = buildJSONSchema(field)
		}
		schema["properties"], schema["additionalProperties"] = properties, false
	}
	return schema
}

// describeTools names the first few tools of a set.
func (w *typeEnv) describeTools(tools toolSet) (text string) {
	const maxNames = 3
	for i, name := range w.listToolNames(tools) {
		switch {
		case i == maxNames:
			return text + ", …"
		case i > 0:
			text += ", "
		}
		text += name
	}
	return text
}

func (w *typeEnv) listToolNames(tools toolSet) (names []string) {
	for i, name := range w.toolNames {
		if tools.bits.Bit(i) == 1 {
			names = append(names, name)
		}
	}
	return names
}
