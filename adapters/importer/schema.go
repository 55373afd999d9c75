package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxSchemaDepth = 6
	maxSchemaSize  = 500     // properties of one tool, beyond which the deepest objects are left undescribed
	maxAdapterSize = 200_000 // properties of all bodies, so that a large description still makes a file that loads quickly
	integerPattern = `^-?[0-9]+$`
)

// buildSchema describes a shape for clients. toWire turns such a value into the ERP's, and is empty if they are the same.
func (d *toolBuilder) buildSchema(s *shape, name string, depth int) (schema mapping, toWire code) {
	s = inferShapeFromName(s, name)
	description := toSingleLine(s.description, maxFieldDescriptionLength)
	switch s.kind {
	case objectKind:
		schema, toWire = d.buildObjectSchema(s, depth)
	case arrayKind:
		schema, toWire = d.buildArraySchema(s, name, depth)
	case unionKind:
		var branches []mapping
		for _, branch := range s.branches {
			local, convert := d.buildSchema(branch, "", depth)
			branches = append(branches, local)
			if !branch.isScalar() {
				toWire = joinPipeline(toWire, convert)
			}
		}
		schema.put("anyOf", branches)
	case anyKind:
		schema = buildAnySchema()
		if s.err != nil {
			d.addNote("%s takes any value, since %v", name, s.err)
		}
	default:
		schema, toWire = buildScalarSchema(s), s.encoding
		if s.kind != stringKind && s.enum != nil {
			description = joinSentences(description, toSingleLine("One of "+strings.Join(s.enum, ", ")+".", maxFieldDescriptionLength))
		}
	}
	if kind, ok := schema[0].value.(string); ok && s.nullable && s.enum == nil {
		schema[0].value = []string{kind, "null"}
	}
	// A default in the schema would be sent, and so overwrite a field that an update leaves out.
	if s.defaultValue != "" {
		description = joinSentences(description, "Default: "+toSingleLine(s.defaultValue, maxFieldDescriptionLength))
	}
	schema.put("description", description)
	return schema, toWire
}

// inferShapeFromName finds money that is described as text, and lets a large id come as the string that a result gave.
func inferShapeFromName(s *shape, name string) *shape {
	switch {
	case s.kind == stringKind && s.enum == nil && s.format == "" && s.pattern == "" && s.literal == "" && moneyName.MatchString(toPhrase(name)):
		return s.cloneWith(func(s *shape) { s.kind, s.encoding, s.bounds = decimalKind, "as_text", nil })
	case isLargeID(s, name):
		return s.cloneWith(func(s *shape) { s.kind, s.pattern = decimalKind, integerPattern })
	}
	return s
}

func isLargeID(s *shape, name string) bool {
	return s.kind == integerKind && s.format == "int64" && idName.MatchString(toPhrase(name))
}

func buildScalarSchema(s *shape) (schema mapping) {
	switch s.kind {
	case fileKind:
		return mapping{{"type", "string"}, {"contentEncoding", "base64"}}
	case decimalKind:
		schema = mapping{{"type", "string"}, {"format", "decimal"}}
	case stringKind:
		schema = mapping{{"type", "string"}}
		if slices.Contains([]string{"date", "date-time", "uuid"}, s.format) {
			schema.put("format", s.format)
		}
		schema.put("enum", s.enum)
	default:
		schema = mapping{{"type", string(s.kind)}}
	}
	schema.put("pattern", s.pattern)
	return append(schema, s.bounds...)
}

func buildAnySchema() mapping {
	scalars := []string{"string", "number", "boolean", "object", "null"}
	return mapping{{"type", append(slices.Clone(scalars), "array")}, {"items", mapping{{"type", scalars}}}}
}

// canDescend reports whether a shape is to be described further. It cuts cycles, and what is too deep or too much.
func (d *toolBuilder) canDescend(s *shape, depth int) bool {
	return depth == 0 || depth < d.maxDepth && d.size <= d.maxSize && !slices.Contains(d.ancestors, s)
}

func (d *toolBuilder) buildArraySchema(s *shape, name string, depth int) (mapping, code) {
	items, toWire := buildAnySchema(), code("")
	if len(d.ancestors) < 3*maxSchemaDepth && !slices.Contains(d.ancestors, s) {
		d.ancestors = append(d.ancestors, s)
		items, toWire = d.buildSchema(s.getItemShape(), name, depth)
		d.ancestors = d.ancestors[:len(d.ancestors)-1]
	}
	return append(mapping{{"type", "array"}, {"items", items}}, s.bounds...), toWire
}

func (d *toolBuilder) buildObjectSchema(s *shape, depth int) (mapping, code) {
	schema := mapping{{"type", "object"}}
	if !d.canDescend(s, depth) {
		_, bound := d.partitionFields(s, depth)
		return schema, buildBoundAssignments(bound)
	}
	d.ancestors = append(d.ancestors, s)
	defer func() { d.ancestors = d.ancestors[:len(d.ancestors)-1] }()
	usedNames := nameRegistry{}
	for _, f := range s.fields {
		if toPortableName(f.name) == f.name {
			usedNames[f.name] = 1
		}
	}
	var local properties
	toWire := d.addFields(&local, s, depth, func(name string) string {
		if toPortableName(name) == name {
			return name
		}
		return usedNames.reserveName(toPortableName(name), preserveCase)
	})
	schema.put("properties", local.schemas)
	schema.put("required", local.required)
	switch {
	case s.inner != nil && s.fields == nil:
		values, convert := d.buildSchema(s.inner(), "", depth+1)
		schema.put("additionalProperties", values)
		if convert != "" {
			toWire = formatJQ("convert_values(%s)", indentCode(convert))
		}
	case s.open && local.schemas != nil:
		schema.put("additionalProperties", true)
	}
	return schema, toWire
}

// properties are those of one object in a tool's input.
type properties struct {
	schemas  mapping
	required []string
}

func (p *properties) add(name string, schema mapping, required bool) {
	p.schemas = append(p.schemas, entry{name, schema})
	if required {
		p.required = append(p.required, name)
	}
}

// addFields names and describes an object's fields. It returns the code that gives them their own names and spellings back.
func (d *toolBuilder) addFields(destination *properties, s *shape, depth int, nameOf func(string) string) code {
	fields, bound := d.partitionFields(s, depth)
	var renamed mapping
	var conversions []code
	converted := map[code][]string{}
	for _, f := range fields {
		d.size++
		name := nameOf(f.name)
		schema, toWire := d.buildSchema(f.shape(), f.name, depth+1)
		destination.add(name, schema, f.required)
		if name != f.name {
			renamed.put(name, f.name)
		}
		if toWire != "" {
			if converted[toWire] == nil {
				conversions = append(conversions, toWire)
			}
			converted[toWire] = append(converted[toWire], name)
		}
	}
	var stages []code
	for _, toWire := range conversions {
		stages = append(stages, formatJQ("convert(%s; %s)", buildArrayLiteral(converted[toWire]), indentCode(toWire)))
	}
	if renamed != nil {
		stages = append(stages, formatJQ("rename(%s)", buildObjectLiteral(renamed)))
	}
	return joinPipeline(append(stages, buildBoundAssignments(bound))...)
}

// partitionFields parts the fields that a caller gives from those that the organisation does.
func (d *toolBuilder) partitionFields(s *shape, depth int) (local []field, bound mapping) {
	for _, f := range s.fields {
		if f.shape().readOnly {
			// An update still has to say which line, and which version of the record, it means.
			if lower := strings.ToLower(f.name); lower == "version" || lower == "id" && depth > 0 {
				local = append(local, field{name: f.name, shape: f.shape})
			}
			continue
		}
		switch variable, isAmbiguous := d.bindings.getFieldVariable(f); {
		case variable != "":
			bound.put(f.name, joinPipeline(buildIndexExpression("$vars", variable), buildKindConversion(f.shape())))
			d.bodyVariables = append(d.bodyVariables, variable)
			d.addBindingNote(f.name, variable)
		case isAmbiguous:
			d.addNote("the field %s is an argument; if it chooses whose books are used, add --bind %[1]s=company", f.name)
			fallthrough
		default:
			local = append(local, f)
		}
	}
	return local, bound
}

func buildBoundAssignments(bound mapping) code {
	if bound == nil {
		return ""
	}
	return formatJQ("each_object(. + %s)", buildObjectLiteral(bound))
}

// buildKindConversion gives a variable the type of its field, however the configuration wrote it.
func buildKindConversion(s *shape) code {
	switch s.kind {
	case integerKind, decimalKind:
		return joinPipeline("decimal", s.encoding)
	default:
		return cmp.Or(s.encoding, "as_text")
	}
}

func (d *toolBuilder) addNote(format string, values ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, values...))
}

func (d *toolBuilder) addBindingNote(name, variable string) {
	d.addNote("%s comes from the organisation's vars.%s", name, variable)
}
