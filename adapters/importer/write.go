package importer

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-mcp/countersign/internal/source"
)

const fileHeader = `# Written by countersign import. No role holds these tools' permissions until you grant them.
# Review a tool first: a description does not say what an operation does to the books.
`

//go:embed definitions.jq
var definitions string

var (
	definedName = regexp.MustCompile(`(?m)^def (\w+)`)
	// A word that is no field, variable or text may be a call.
	calledName = regexp.MustCompile(`"(?:[^"\\]|\\[^(])*"|[.$]?\w+`)
)

// mapping keeps its keys in order. A value is a string, code, bool, json.Number, []string, mapping or []mapping.
type mapping []entry

type entry struct {
	key   string
	value any
}

// put adds or replaces a value, and passes over one that is empty.
func (m *mapping) put(key string, value any) {
	switch value := value.(type) {
	case mapping:
		if len(value) == 0 {
			return
		}
	case []mapping:
		if len(value) == 0 {
			return
		}
	case []string:
		if len(value) == 0 {
			return
		}
	default:
		if value == "" || value == code("") {
			return
		}
	}
	if i := slices.IndexFunc(*m, func(e entry) bool { return e.key == key }); i >= 0 {
		(*m)[i].value = value
	} else {
		*m = append(*m, entry{key, value})
	}
}

// writer notes the names that expressions call, so that only those definitions are written.
type writer struct{ called map[string]bool }

// renderAdapter also returns the line on which each tool starts.
func renderAdapter(definition *api, operations []*operation) (text string, firstLines []int, err error) {
	w := writer{called: map[string]bool{}}
	tools := make([]string, len(operations))
	for i, op := range operations {
		if tools[i], err = w.encodeYAML(mapping{{"tools", mapping{{op.name, op.tool}}}}); err != nil {
			return "", nil, err
		}
		tools[i] = strings.TrimPrefix(tools[i], "tools:\n")
	}
	top := mapping{{"name", deriveAdapterName(definition)}}
	top.put("base_path", definition.basePath)
	top.put("auth", definition.auth)
	top.put("defaults", buildDefaults(definition))
	w.buildNode(top)
	top.put("definitions", w.buildDefinitions(definition))
	start, err := w.encodeYAML(top)
	start = fileHeader + start + "\ntools:\n"
	line := 1 + strings.Count(start, "\n")
	for _, tool := range tools {
		firstLines, line = append(firstLines, line), line+strings.Count(tool, "\n")+1
	}
	text = start + strings.Join(tools, "\n")
	if len(text) > source.MaxFileBytes {
		err = fmt.Errorf("the adapter would be larger than %d MiB; choose a part with --tag, --path or --entity-set", source.MaxFileBytes>>20)
	}
	return text, firstLines, err
}

func deriveAdapterName(definition *api) string {
	name := strings.ToLower(strings.Join(splitWords(definition.title), "-"))
	if len(name) > 32 {
		name = name[:max(strings.LastIndexByte(name[:33], '-'), 0)]
	}
	return cmp.Or(name, "erp")
}

func buildDefaults(definition *api) (combined mapping) {
	if definition.headers != nil {
		combined.put("headers", buildObjectLiteral(definition.headers))
	}
	combined.put("outcomes", []mapping{{
		{"when", code(".reply.status == 400 or .reply.status == 409 or .reply.status == 422")},
		{"is", "rejected"},
		{"message", code(".reply.body | error_message")},
	}})
	combined.put("value", code(".reply | reply_value"))
	return combined
}

// buildDefinitions relies on each one calling only those before it.
func (w writer) buildDefinitions(definition *api) code {
	isRequired := []code{formatJQ("# Money and large ids are returned as strings, which no client rounds.\ndef safe_numbers: quote_numbers(%s);", buildArrayLiteral(sortUnique(definition.quoted)))}
	for _, definition := range slices.Backward(strings.Split(strings.TrimSpace(definitions), "\n\n")) {
		if w.called[definedName.FindStringSubmatch(definition)[1]] {
			for _, name := range notWord.Split(definition, -1) {
				w.called[name] = true
			}
			isRequired = slices.Insert(isRequired, 0, code(definition))
		}
	}
	return joinCode(isRequired, "\n\n")
}

func (w writer) encodeYAML(value mapping) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(w.buildNode(value))
	return text.String(), cmp.Or(err, encoder.Close())
}

func (w writer) buildNode(value any) *yaml.Node {
	switch value := value.(type) {
	case mapping:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, entry := range value {
			node.Content = append(node.Content, w.buildNode(entry.key), w.buildNode(entry.value))
		}
		return node
	case []mapping:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, element := range value {
			node.Content = append(node.Content, w.buildNode(element))
		}
		return node
	case []string:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		if len(strings.Join(value, ", ")) <= lineWidth {
			node.Style = yaml.FlowStyle
		}
		for _, element := range value {
			node.Content = append(node.Content, w.buildNode(element))
		}
		return node
	case code:
		for _, name := range calledName.FindAllString(string(value), -1) {
			w.called[name] = true
		}
		return w.buildNode(string(value))
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(value)}
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(value)}
	default:
		node := &yaml.Node{}
		node.SetString(fmt.Sprint(value))
		if node.Value == "<<" {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node
	}
}
