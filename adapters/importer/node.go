package importer

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	yaml "github.com/pb33f/go-yaml"
	specindex "github.com/pb33f/libopenapi/index"
)

// maxReferenceDepth bounds a chain of references, or of YAML merges.
const maxReferenceDepth = 32

// node is a part of an OpenAPI description. One that is absent, or of another kind than asked for, reads as empty.
// libopenapi's typed model is not used: one bad reference fails all of it, and it holds numbers as floats.
type node struct{ *yaml.Node }

func newNode(n *yaml.Node) node {
	if n != nil && n.Alias != nil {
		n = n.Alias
	}
	if n != nil && n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" {
		n = nil
	}
	return node{n}
}

func (n node) isPresent() bool { return n.Node != nil }

func (n node) isMapping() bool { return n.isPresent() && n.Kind == yaml.MappingNode }

// entries yields a mapping's own entries, then those of the mappings that it merges.
func (n node) entries() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		mappings := []node{n}
		for next := 0; next < min(len(mappings), maxReferenceDepth); next++ {
			for i := 0; mappings[next].isMapping() && i+1 < len(mappings[next].Content); i += 2 {
				key, value := mappings[next].Content[i], newNode(mappings[next].Content[i+1])
				if key.Value == "<<" && key.ShortTag() == "!!merge" {
					mappings = append(append(mappings, value), value.listElements()...)
				} else if !yield(key.Value, value) {
					return
				}
			}
		}
	}
}

func (n node) get(keys ...string) node {
	if len(keys) == 0 {
		return n
	}
	for key, value := range n.entries() {
		if key == keys[0] {
			return value.get(keys[1:]...)
		}
	}
	return node{}
}

func (n node) listElements() (elements []node) {
	if n.isPresent() && n.Kind == yaml.SequenceNode {
		for _, element := range n.Content {
			elements = append(elements, newNode(element))
		}
	}
	return elements
}

func (n node) getString(keys ...string) string {
	n = n.get(keys...)
	if n.isPresent() && n.Kind == yaml.ScalarNode {
		return n.Value
	}
	return ""
}

// getStrings takes a list, or one value.
func (n node) getStrings(keys ...string) (items []string) {
	n = n.get(keys...)
	for _, element := range append(n.listElements(), n) {
		if element.isPresent() && element.Kind == yaml.ScalarNode {
			items = append(items, element.Value)
		}
	}
	return items
}

func (n node) getBool(key string) bool { return isTrue(n.getString(key)) }

// resolveReference follows references inside the description, and no others.
func (r *openAPI) resolveReference(n node) (node, error) {
	var followed []string
	for ref := n.getString("$ref"); ref != ""; ref = n.getString("$ref") {
		switch {
		case !strings.HasPrefix(ref, "#/"):
			return node{}, fmt.Errorf("the reference %s is outside the description, and is not fetched", ref)
		case slices.Contains(followed, ref) || len(followed) == maxReferenceDepth:
			return node{}, fmt.Errorf("the reference %s leads only to other references", ref)
		}
		target, tried := r.targets[ref]
		if !tried {
			if found := specindex.FindComponent(context.Background(), r.root.Node, ref, "", nil); found != nil {
				target = newNode(found.Node)
			}
			r.targets[ref] = target
		}
		n, followed = target, append(followed, ref)
		if !n.isPresent() {
			return node{}, fmt.Errorf("the reference %s leads nowhere", ref)
		}
	}
	return n, nil
}
