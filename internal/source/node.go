package source

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxNodes = 5_000_000 // counted with aliases expanded
	maxDepth = 100
)

var (
	syntaxError   = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// Node is a position in a YAML file at which diagnostics can be reported.
// Decode fills any field of this type with the node of its struct.
type Node struct {
	file        string
	line        int
	node        *yaml.Node
	diagnostics *Diagnostics
}

// Parse parses YAML text. The returned Node reports to diagnostics, and is absent if text is invalid.
func Parse(file, text string, diagnostics *Diagnostics) Node {
	root := Node{file: file, line: 1, diagnostics: diagnostics}
	if valid := len(getValidUTF8Prefix(text)); valid < len(text) {
		diagnostics.Add(file, 1+strings.Count(text[:valid], "\n"), "this line is not UTF-8; save the file as UTF-8")
		return root
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			line, message := describeSyntaxError(text, err)
			diagnostics.Add(file, line, "not valid YAML: %s", message)
			return Node{file: file, line: 1, diagnostics: diagnostics}
		}
		next := root.withYAMLNode(document.Content[0])
		if next.IsPresent() && root.IsPresent() {
			next.Errorf("a second YAML document; remove the --- line above it")
		} else if next.IsPresent() {
			root = next
		}
	}
	if !root.IsPresent() {
		root.Errorf("the file is empty")
	} else if remainingNodes := maxNodes; !isWithinLimits(root.node, 0, &remainingNodes) {
		root.Errorf("the file has more than %d values, or is nested more than %d deep; look for an alias that repeats itself", maxNodes, maxDepth)
		root.node = nil
	}
	return root
}

// describeSyntaxError finds a syntax error's line, which the parser leaves out for some, and its remedy.
func describeSyntaxError(text string, err error) (line int, message string) {
	lineAt := func(offset int) int { return 1 + strings.Count(text[:max(offset, 0)], "\n") }
	message = err.Error()
	if strings.Contains(message, "control characters") {
		return lineAt(strings.IndexFunc(text, isControl)), "a control character; remove it"
	}
	if name := unknownAnchor.FindStringSubmatch(message); name != nil {
		return lineAt(strings.Index(text, "*"+name[1])), fmt.Sprintf("unknown anchor %q; define &%s above this line, or put the value in quotes", name[1], name[1])
	}
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		line, _ = strconv.Atoi(parts[1])
		message = parts[2]
	}
	line = max(line, 1)
	// The parser stumbles on the line after such a fault at the latest.
	lines := strings.Split(text, "\n")
	for i := min(line, len(lines)); i >= max(line-1, 1); i-- {
		for _, cause := range invisibleSyntaxErrors {
			if cause.pattern.MatchString(lines[i-1]) {
				return i, cause.message
			}
		}
	}
	return line, message + `; indent with spaces, and quote a value that holds ": " or starts with { or [`
}

// invisibleSyntaxErrors come from pasting, and are hard to see in an editor.
var invisibleSyntaxErrors = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^ *\t`), "a tab; indent with spaces"},
	{regexp.MustCompile(`^[^:#]*:?\x{A0}`), "a no-break space; type a plain space in its place"},
	{regexp.MustCompile("^```"), "a Markdown fence; remove this line and the closing one"},
}

func isControl(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r\u0085", r) }

func getValidUTF8Prefix(text string) string {
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			return text[:i]
		}
	}
	return text
}

func isWithinLimits(node *yaml.Node, depth int, remainingNodes *int) bool {
	*remainingNodes--
	if *remainingNodes < 0 || depth > maxDepth {
		return false
	}
	if node.Alias != nil {
		return isWithinLimits(node.Alias, depth+1, remainingNodes)
	}
	for _, child := range node.Content {
		if !isWithinLimits(child, depth+1, remainingNodes) {
			return false
		}
	}
	return true
}

func (p Node) withYAMLNode(node *yaml.Node) Node {
	p.line = node.Line
	for node.Alias != nil {
		node = node.Alias
	}
	p.node = node
	return p
}

// IsPresent reports whether the file has a value here.
func (p Node) IsPresent() bool { return p.node != nil && p.node.Tag != "!!null" }

// IsScalar reports whether the file has one value here, and not a list or keys.
func (p Node) IsScalar() bool { return p.IsPresent() && p.node.Kind == yaml.ScalarNode }

// Line is where the value or its key is.
func (p Node) Line() int { return p.line }

// Errorf reports a diagnostic at this node.
func (p Node) Errorf(format string, values ...any) {
	p.diagnostics.Add(p.file, p.line, format, values...)
}

// AtOffset is the node of a byte of this text value, to the line where YAML preserves lines.
func (p Node) AtOffset(offset int) Node {
	if p.node != nil && p.node.Style&yaml.LiteralStyle != 0 {
		p.line = p.node.Line + 1 + strings.Count(p.node.Value[:max(0, min(offset, len(p.node.Value)-1))], "\n")
	}
	return p
}

// Key is the node of a field, or an absent node on this line if there is no such field.
func (p Node) Key(name string) Node {
	// A large file is asked for most of its keys, so find a mapping's own without listing them all.
	var merged []field
	for i := 0; p.node != nil && p.node.Kind == yaml.MappingNode && i < len(p.node.Content); i += 2 {
		if key := p.node.Content[i]; key.Tag == "!!merge" {
			merged = p.listFields()
		} else if key.Value == name && key.Kind == yaml.ScalarNode {
			value := p.withYAMLNode(p.node.Content[i+1])
			value.line = key.Line
			return value
		}
	}
	for _, field := range merged {
		if field.name == name {
			return field.value
		}
	}
	p.node = nil
	return p
}

// Keys lists a mapping's keys.
func (p Node) Keys() (keys []string) {
	for _, field := range p.listFields() {
		keys = append(keys, field.name)
	}
	return keys
}

// Index returns the node of list element i.
func (p Node) Index(i int) Node {
	if p.node == nil || p.node.Kind != yaml.SequenceNode || i >= len(p.node.Content) {
		return p
	}
	return p.withYAMLNode(p.node.Content[i])
}

type field struct {
	name  string
	value Node
}

// listFields lists a mapping's own fields, then those that a merge key adds.
func (p Node) listFields() []field {
	if p.node == nil || p.node.Kind != yaml.MappingNode {
		return nil
	}
	var ownFields, merged []field
	lines := make(map[string]int, len(p.node.Content)/2)
	for i := 0; i < len(p.node.Content); i += 2 {
		key, value := p.node.Content[i], p.withYAMLNode(p.node.Content[i+1])
		value.line = key.Line
		switch {
		case key.Tag == "!!merge":
			merged = append(merged, value.listMergedFields()...)
		case key.Kind != yaml.ScalarNode:
			value.Errorf("a key must be plain text; put an expression in single quotes")
		case lines[key.Value] != 0:
			value.Errorf("%q is already set on line %d; keep one of them", key.Value, lines[key.Value])
		default:
			lines[key.Value] = key.Line
			ownFields = append(ownFields, field{key.Value, value})
		}
	}
	for _, inherited := range merged {
		if lines[inherited.name] == 0 {
			lines[inherited.name] = inherited.value.line
			ownFields = append(ownFields, inherited)
		}
	}
	return ownFields
}

func (p Node) listMergedFields() (fields []field) {
	switch p.node.Kind {
	case yaml.MappingNode:
		return p.listFields()
	case yaml.SequenceNode:
		for i := range p.node.Content {
			fields = append(fields, p.Index(i).listMergedFields()...)
		}
	default:
		p.Errorf("<< takes an alias of lines of key: value, such as *base, or a list of them")
	}
	return fields
}

// Rewrite replaces each scalar below this node with the result of transform.
// It works on parsed values, so the new text is never read as YAML.
func (p Node) Rewrite(transform func(node Node, text string) string) {
	if p.node == nil {
		return
	}
	if p.node.Kind == yaml.ScalarNode {
		p.node.Value = transform(p, p.node.Value)
	}
	for i, child := range p.node.Content {
		if isKey := p.node.Kind == yaml.MappingNode && i%2 == 0; !isKey && child.Alias == nil {
			p.withYAMLNode(child).Rewrite(transform)
		}
	}
}

// String is file:line.
func (p Node) String() string { return p.file + ":" + strconv.Itoa(p.line) }

// IsNonEmpty reports whether the file has a value here that is not empty.
func (p Node) IsNonEmpty() bool {
	return p.IsPresent() && (strings.TrimSpace(p.node.Value) != "" || len(p.node.Content) > 0)
}

// Drop makes the value here absent.
func (p Node) Drop() {
	if p.node != nil {
		*p.node = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: p.node.Line}
	}
}

// RequireKey reports a diagnostic unless the field is filled.
func (p Node) RequireKey(key, suggestion string) {
	if !p.Key(key).IsNonEmpty() {
		p.Errorf("%s is missing; give %s", key, suggestion)
	}
}

// RequireOneOf reports a diagnostic, with the nearest right name, unless name is one of the known ones.
func (p Node) RequireOneOf(kind, name string, validNames []string) bool {
	found := slices.Contains(validNames, name)
	if !found {
		p.Errorf("unknown %s %q; %s", kind, name, SuggestName(name, validNames))
	}
	return found
}

// WithDiagnostics is the same node, reporting to other diagnostics. It serves checks that run after the file has loaded.
func (p Node) WithDiagnostics(diagnostics *Diagnostics) Node {
	p.diagnostics = diagnostics
	return p
}
