package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/countersign-mcp/countersign/internal/money"
)

// msDate is the format of a date that a reply writes as /Date(…)/.
const msDate = "ms-date"

// getShape never returns nil. A shape that cannot be read has a fault.
func (r *openAPI) getShape(definition node) *shape {
	if s := r.shapes[definition]; s != nil {
		return s
	}
	r.depth++
	if r.depth > maxReferenceDepth {
		r.depth--
		return &shape{err: errors.New("its schema is composed too deeply")}
	}
	r.shapes[definition] = &shape{} // what a schema that is composed of itself finds
	s := r.readShape(definition)
	r.shapes[definition] = s
	r.depth--
	return s
}

func (r *openAPI) newLazyShape(definition node) lazyShape {
	return func() *shape { return r.getShape(definition) }
}

func (r *openAPI) readShape(definition node) *shape {
	if text := definition.getString(); definition.listElements() != nil || text != "" && text != "true" && text != "false" {
		return &shape{err: errors.New("its schema is not an object")}
	}
	var s *shape
	if definition.getString("$ref") != "" {
		target, err := r.resolveReference(definition)
		if err != nil {
			return &shape{err: err}
		}
		s = r.getShape(target)
		if len(definition.Content) == 2 {
			return s
		}
	}
	s = intersectShapes(r.readOwnShape(definition), s)
	for _, part := range definition.get("allOf").listElements() {
		s = intersectShapes(s, r.getShape(part))
	}
	for _, keyword := range []string{"oneOf", "anyOf"} {
		var branches []*shape
		for _, branch := range definition.get(keyword).listElements() {
			branches = append(branches, r.getShape(branch))
		}
		if branches != nil {
			s = intersectShapes(s, unionShapes(branches))
		}
	}
	required := definition.getStrings("required")
	s.fields = slices.Clone(s.fields)
	for i, f := range s.fields {
		s.fields[i].required = f.required || slices.Contains(required, f.name)
	}
	return s
}

// readOwnShape reads all but the composition.
func (r *openAPI) readOwnShape(definition node) *shape {
	s := &shape{
		format: definition.getString("format"), description: cmp.Or(definition.getString("description"), definition.getString("title")), defaultValue: definition.getString("default"),
		nullable: definition.getBool("nullable") || definition.getBool("x-nullable"), readOnly: definition.getBool("readOnly"),
		unsearchable: definition.getString(weclapp, "filterable") == "false",
		enum:         append(definition.getStrings("enum"), definition.getStrings("const")...),
	}
	if definition.getBool("x-is-msdate") || definition.getBool("x-is-msdate-time") {
		s.format = msDate
	}
	seen := map[string]bool{}
	s.enum = slices.DeleteFunc(s.enum, func(value string) bool { repeated := seen[value]; seen[value] = true; return repeated })
	clear(seen)
	for name, property := range definition.get("properties").entries() {
		if !seen[name] {
			s.fields, seen[name] = append(s.fields, field{name: name, shape: r.newLazyShape(property)}), true
		}
	}
	if others := definition.get("additionalProperties"); others.isMapping() && len(others.Content) > 0 {
		s.open, s.inner = true, r.newLazyShape(others)
	} else {
		s.open = others.isMapping() || definition.getBool("additionalProperties") || definition.get("patternProperties").isPresent()
	}
	var branches []*shape
	for _, name := range getSchemaTypes(definition, s) {
		if name == "null" {
			s.nullable = true
		} else {
			branches = append(branches, s.cloneWith(func(s *shape) { r.setType(s, name, definition) }))
		}
	}
	if branches == nil {
		return s
	}
	return unionShapes(branches).cloneWith(func(typed *shape) { typed.nullable = s.nullable })
}

func getSchemaTypes(definition node, s *shape) []string {
	switch first := append(definition.get("enum").listElements(), definition.get("const"))[0]; {
	case definition.getStrings("type") != nil:
		return definition.getStrings("type")
	case s.fields != nil || s.open:
		return []string{"object"}
	case definition.get("items").isPresent():
		return []string{"array"}
	case first.isPresent():
		return []string{cmp.Or(map[string]string{"!!int": "integer", "!!float": "number", "!!bool": "boolean"}[first.ShortTag()], "string")}
	}
	return nil
}

func (r *openAPI) setType(s *shape, name string, definition node) {
	counts := func(keywords ...string) {
		for _, keyword := range keywords {
			if count, err := strconv.ParseUint(definition.getString(keyword), 10, 31); err == nil {
				s.bounds.put(keyword, money.FromInt(int64(count)).Number())
			}
		}
	}
	fields, open, inner := s.fields, s.open, s.inner
	s.fields, s.open, s.inner = nil, false, nil
	name = strings.ToLower(name)
	switch name {
	case "object":
		s.kind, s.fields, s.open, s.inner, s.enum = objectKind, fields, open, inner, nil
	case "array":
		s.kind, s.inner, s.enum = arrayKind, r.newLazyShape(definition.get("items")), nil
		counts("minItems", "maxItems")
	case "boolean", "bool":
		s.kind, s.enum = booleanKind, nil
	case "integer", "int", "long":
		s.kind, s.bounds = integerKind, getBounds(definition)
	case "number", "float", "double", "decimal":
		s.kind, s.bounds = decimalKind, getBounds(definition)
	case "file":
		s.kind = fileKind
	case "string":
		if _, err := regexp.Compile(definition.getString("pattern")); err == nil { // the ERP checks one that Go cannot
			s.pattern = definition.getString("pattern")
		}
		switch {
		case s.format == "binary" || definition.getString("contentMediaType") == "application/octet-stream":
			s.kind = fileKind
		case slices.Contains([]string{"decimal", "money", "double", "float"}, s.format) && s.enum == nil || definition.getBool("x-is-money"):
			s.kind, s.encoding = decimalKind, "as_text"
		default:
			s.kind = stringKind
			counts("minLength", "maxLength")
		}
	default:
		s.err = fmt.Errorf("%q is not a type", name)
	}
}

// getBounds writes an exclusive bound as OpenAPI 3.1 does.
func getBounds(definition node) (bounds mapping) {
	for _, keywords := range [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}} {
		for _, keyword := range keywords {
			if bound, err := money.Parse(definition.getString(keyword)); err == nil && definition.getBool(keywords[1]) {
				bounds.put(keywords[1], bound.Number())
			} else if err == nil {
				bounds.put(keyword, bound.Number())
			}
		}
	}
	return bounds
}

// intersectShapes is what two schemas say together. Where they differ, the first holds.
func intersectShapes(a, b *shape) *shape {
	if b == nil {
		return a
	}
	base := a
	if a.kind == anyKind || b.kind == unionKind && a.fields == nil {
		base = b
	}
	return base.cloneWith(func(s *shape) {
		s.description, s.defaultValue, s.err = cmp.Or(a.description, b.description), cmp.Or(a.defaultValue, b.defaultValue), cmp.Or(a.err, b.err)
		s.nullable, s.readOnly = a.nullable || b.nullable, a.readOnly || b.readOnly
		s.unsearchable = a.unsearchable || b.unsearchable
		if s.err != nil {
			s.kind = anyKind
		}
		if a.kind != b.kind {
			return
		}
		s.format, s.pattern, s.open = cmp.Or(a.format, b.format), cmp.Or(a.pattern, b.pattern), a.open || b.open
		if s.enum == nil {
			s.enum = b.enum
		}
		if s.kind == arrayKind {
			s.inner = sync.OnceValue(func() *shape { return intersectShapes(a.getItemShape(), b.getItemShape()) })
		}
		s.fields = mergeFields(a.fields, b.fields, intersectShapes)
		for i, f := range s.fields {
			s.fields[i].required = isRequired(a, f.name) || isRequired(b, f.name)
		}
	})
}

// unionShapes makes one shape of the branches of each kind, since clients handle few alternatives well.
func unionShapes(branches []*shape) *shape {
	var merged []*shape
	nullable := false
	for _, branch := range branches {
		nullable = nullable || branch.nullable
		if branch.kind == anyKind {
			if branch.nullable && branch.err == nil {
				continue
			}
			return branch
		}
		for _, local := range append(slices.Clone(branch.branches), branch) {
			if i := slices.IndexFunc(merged, func(other *shape) bool { return other.kind == local.kind }); i >= 0 {
				merged[i] = widenShape(merged[i], local)
			} else if local.kind != unionKind {
				merged = append(merged, local)
			}
		}
	}
	// A number that may also be written as text, as OData's are described, is still a number.
	if len(merged) == 2 && slices.ContainsFunc(merged, func(s *shape) bool { return s.kind == stringKind && s.enum == nil }) {
		if i := slices.IndexFunc(merged, func(s *shape) bool { return s.kind == decimalKind || s.format == "int64" }); i >= 0 {
			merged = merged[i : i+1]
		}
	}
	switch {
	case merged == nil:
		return &shape{}
	case len(merged) > 1:
		return &shape{kind: unionKind, branches: merged}
	case nullable && !merged[0].nullable:
		return merged[0].cloneWith(func(s *shape) { s.nullable = true })
	default:
		return merged[0]
	}
}

// widenShape admits what either of two shapes of one kind does.
func widenShape(a, b *shape) *shape {
	if a == b {
		return a
	}
	or := func(a, b *shape) *shape { return unionShapes([]*shape{a, b}) }
	s := &shape{kind: a.kind, encoding: a.encoding, description: a.description, open: a.open || b.open, fields: mergeFields(a.fields, b.fields, or)}
	if a.format == b.format {
		s.format = a.format
	}
	if a.enum != nil && b.enum != nil {
		s.enum = sortUnique(slices.Concat(a.enum, b.enum))
	}
	if a.kind == arrayKind {
		s.inner = sync.OnceValue(func() *shape { return or(a.getItemShape(), b.getItemShape()) })
	}
	for i, f := range s.fields {
		s.fields[i].required = isRequired(a, f.name) && isRequired(b, f.name)
	}
	return s
}

func mergeFields(a, b []field, merge func(a, b *shape) *shape) []field {
	merged := slices.Clone(a)
	for _, f := range b {
		i := slices.IndexFunc(a, func(other field) bool { return other.name == f.name })
		if i < 0 {
			merged = append(merged, f)
			continue
		}
		merged[i].shape = sync.OnceValue(func() *shape { return merge(a[i].shape(), f.shape()) })
	}
	return merged
}

func isRequired(s *shape, name string) bool {
	return slices.ContainsFunc(s.fields, func(f field) bool { return f.required && f.name == name })
}
