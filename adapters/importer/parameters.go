package importer

import (
	"cmp"
	"fmt"
	"slices"
)

// fields are those of a query, a form or the headers.
type fields struct {
	spread []code // objects whose keys become fields
	named  mapping
}

// toCode puts the named fields last, so that no key of the caller's replaces one that is bound.
func (f fields) toCode() code {
	parts := slices.Clone(f.spread)
	if f.named != nil {
		parts = append(parts, buildObjectLiteral(f.named))
	}
	return joinCode(parts, "\n+ ")
}

// add sends a value in a parameter's style.
func (f *fields) add(p parameter, value code) {
	switch {
	case p.shape == nil || p.shape.isScalar() || p.style == "json":
		f.named.put(p.name, value)
	case p.style == "deepObject":
		f.spread = append(f.spread, formatJQ("(%s)", joinPipeline(value, formatJQ("brackets(%s)", p.name))))
	case p.style == "form" && p.explode && p.shape.kind == objectKind:
		f.spread = append(f.spread, formatJQ("((%s) // {})", value))
	default:
		f.named.put(p.name, value)
	}
}

func (d *toolBuilder) collectFields(location string) (combined fields) {
	for _, p := range d.parameters {
		if p.in == location {
			if p.variable != "" {
				p.shape = nil
			}
			combined.add(p, d.values[[2]string{p.in, p.name}])
		}
	}
	return combined
}

// addParameters names a path's arguments first, so that they are the ones to keep their names.
func (d *toolBuilder) addParameters() error {
	for _, location := range []string{"path", "query", "header", "cookie"} {
		for _, p := range d.parameters {
			if p.in != location {
				continue
			}
			if p.shape != nil && p.shape.err != nil {
				return fmt.Errorf("parameter %s: %w", p.name, p.shape.err)
			}
			d.values[[2]string{p.in, p.name}] = d.buildParameterValue(p)
		}
	}
	return nil
}

func (d *toolBuilder) buildParameterValue(p parameter) code {
	if p.fixed != "" {
		return p.fixed
	}
	if p.variable != "" {
		d.addBindingNote(p.name, p.variable)
		return joinPipeline(buildVariableReference(p.variable), p.literal)
	}
	name := d.reserveArgumentName(p.name, p.in)
	definition := p.shape.cloneWith(func(s *shape) { s.description, s.nullable = cmp.Or(p.description, s.description), false })
	schema, toWire := d.buildSchema(definition, p.name, 0)
	d.arguments.add(name, schema, p.required)
	value := buildIndexExpression(".args", name)
	if p.fallback != "" {
		value += " // " + p.fallback
	}
	if p.shape.isScalar() {
		toWire = "" // it goes out as text in any case
	}
	if p.in == "query" && filterName.MatchString(p.name) && p.literal == "" {
		p.literal = "plain" // its schema limits it, or --keep asked for it
	}
	return joinPipeline(value, toWire, serializeParameter(p), p.literal)
}

// serializeParameter writes an array or object as one value, where its style asks for that.
func serializeParameter(p parameter) code {
	separator := cmp.Or(map[string]string{"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}[p.style], ",")
	if p.style == "label" && p.explode {
		separator = "."
	}
	switch {
	case p.style == "json":
		return "json_text"
	case p.shape.isScalar(), p.style == "deepObject":
		return ""
	case !p.explode:
		return formatJQ("joined(%s)", separator)
	case p.in == "path" || p.in == "header":
		return formatJQ("pairs(%s)", separator)
	default:
		return ""
	}
}
