package adapters

import (
	"maps"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

// validatorCache holds compiled schemas by their text. Compiling is slow, and the hundred thousand
// properties of a large adapter are a few hundred kinds. Without $ref, each can be compiled apart.
type validatorCache map[string]*jsonschema.Schema

// compile returns nil once it has reported a fault.
func (v validatorCache) compile(node source.Node, schema map[string]any) *jsonschema.Schema {
	local := maps.Clone(schema)
	if _, ok := local["description"].(string); ok {
		delete(local, "description")
	}
	properties := getProperties(local)
	for _, property := range properties {
		if _, ok := property.(map[string]any); !ok {
			return compileSchema(node, schema)
		}
	}
	if properties != nil {
		delete(local, "properties")
	}
	items, _ := local["items"].(map[string]any)
	if items != nil {
		delete(local, "items")
	}
	text := jsonvalue.Text(local)
	if v[text] == nil {
		v[text] = compileSchema(node, local)
	}
	if v[text] == nil || properties == nil && items == nil {
		return v[text]
	}
	root, valid := *v[text], true
	root.Properties = make(map[string]*jsonschema.Schema, len(properties))
	for name, property := range properties {
		root.Properties[name] = v.compile(node.Key("properties").Key(name), property.(map[string]any))
		valid = valid && root.Properties[name] != nil
	}
	if items != nil {
		root.Items2020 = v.compile(node.Key("items"), items)
		valid = valid && root.Items2020 != nil
	}
	if !valid {
		return nil
	}
	return &root
}
