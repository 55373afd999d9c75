package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"

	filePart = "file-part" // the format of a file in a multipart body
)

var (
	jsonTypes = regexp.MustCompile(`^[^;]*[/+]json\b`)
	textTypes = regexp.MustCompile(`^text/|^[^;]*[/+](?:xml|yaml|graphql|sql|text)\b`)
)

// addBody returns the step's key for the body, and its expression.
func (d *toolBuilder) addBody(headers *fields) (key string, value code, err error) {
	b := d.body
	switch {
	case b == nil:
		return "", "", nil
	case b.shape.err != nil:
		return "", "", fmt.Errorf("its body: %w", b.shape.err)
	case jsonTypes.MatchString(b.mediaType):
		if b.mediaType != jsonType {
			headers.named.put("Content-Type", b.mediaType)
		}
		key, value = "body", d.buildWholeBody()
	case b.mediaType == formType:
		key, value = "form", d.buildFormBody(addFormField)
	case b.mediaType == multipartType && b.shape.fields != nil:
		key, value = "multipart", d.buildFormBody(addPartField)
	case strings.HasPrefix(b.mediaType, "multipart/"):
		return "", "", errors.New("the parts of its multipart body are not described")
	default:
		return "content", d.buildContent(), nil
	}
	if d.bodyVariables == nil {
		return key, value, nil
	}
	var variables mapping
	for _, name := range sortUnique(d.bodyVariables) {
		variables.put(name, buildVariableReference(name))
	}
	return key, formatJQ("%s as $vars\n| %s", buildObjectLiteral(variables), value), nil
}

// buildWholeBody makes each field of a closed object an argument. Any other body is the one argument "body".
func (d *toolBuilder) buildWholeBody() code {
	s := d.body.shape
	if s.kind != objectKind || s.fields == nil || s.open {
		name := d.reserveArgumentName("body", "request")
		schema, toWire := d.buildSchema(s.cloneWith(func(s *shape) { s.nullable = false }), "", 0)
		d.arguments.add(name, schema, d.body.required)
		return joinPipeline(buildIndexExpression(".args", name), toWire)
	}
	var others []string
	for _, argument := range d.arguments.schemas {
		others = append(others, argument.key)
	}
	d.ancestors = append(d.ancestors, s)
	toWire := d.addFields(&d.arguments, s, 0, func(name string) string { return d.reserveArgumentName(name, "body") })
	if others == nil {
		return joinPipeline(".args", toWire)
	}
	return joinPipeline(".args", formatJQ("without(%s)", buildArrayLiteral(others)), toWire)
}

// buildFormBody writes the fields that are not plain text over those of the whole body.
func (d *toolBuilder) buildFormBody(add func(*fields, parameter)) code {
	root := d.buildWholeBody()
	var special fields
	var replaced []string
	for _, f := range d.body.shape.fields {
		p := d.body.encodings[f.name]
		p.name, p.shape = f.name, f.shape()
		if !p.shape.isScalar() {
			add(&special, p)
			replaced = append(replaced, f.name)
		}
	}
	if d.body.shape.fields == nil || d.body.shape.open {
		root = joinPipeline(root, ". // {}")
	}
	if replaced == nil {
		return root
	}
	special.spread = append(special.spread, formatJQ("without(%s)", buildArrayLiteral(replaced)))
	return joinPipeline(root, special.toCode())
}

// addFormField sends an object as JSON and repeats an array, unless the description gives a style.
func addFormField(destination *fields, p parameter) {
	if p.style == "" {
		destination.named.put(p.name, buildIndexExpression("", p.name))
	} else {
		destination.add(p, joinPipeline(buildIndexExpression("", p.name), serializeParameter(p)))
	}
}

// withFileParts lets the caller name each file of a multipart body.
func withFileParts(form *shape) *shape {
	text := func(description string) lazyShape {
		return newResolvedShape(&shape{kind: stringKind, description: description})
	}
	file := &shape{kind: objectKind, format: filePart, fields: []field{
		{"filename", text(""), true}, {"base64", newResolvedShape(&shape{kind: fileKind}), true}, {"type", text("Its media type, such as application/pdf."), false},
	}}
	return form.cloneWith(func(form *shape) {
		form.fields = slices.Clone(form.fields)
		for i, f := range form.fields {
			if s := f.shape(); s.kind == fileKind {
				form.fields[i].shape = newResolvedShape(file)
			} else if s.kind == arrayKind && s.getItemShape().kind == fileKind {
				form.fields[i].shape = newResolvedShape(s.cloneWith(func(s *shape) { s.inner = newResolvedShape(file) }))
			}
		}
	})
}

func addPartField(destination *fields, p parameter) {
	value, item := buildIndexExpression("", p.name), p.shape
	if item.kind == arrayKind {
		item = item.getItemShape()
	}
	switch {
	case item.format == filePart: // already as the step takes it
	case p.style != "" && item.isScalar():
		value = joinPipeline(value, serializeParameter(p))
	case !item.isScalar():
		value = joinPipeline(value, "json_part")
	}
	destination.named.put(p.name, value)
}

// buildContent is a body of text or bytes.
func (d *toolBuilder) buildContent() code {
	b := d.body
	key, schema := "text", mapping{{"type", "string"}, {"description", toSingleLine("The content, as "+b.mediaType+".", maxFieldDescriptionLength)}}
	if !textTypes.MatchString(b.mediaType) {
		key, schema = "base64", append(buildScalarSchema(&shape{kind: fileKind}), entry{"description", "The file's content, in base64."})
	}
	name := d.reserveArgumentName("body", "request")
	d.arguments.add(name, schema, b.required)
	content := mapping{{"type", b.mediaType}, {key, buildIndexExpression(".args", name)}}
	if strings.Contains(b.mediaType, "*") {
		name := d.reserveArgumentName("content_type", "request")
		d.arguments.add(name, mapping{{"type", "string"}, {"description", "The file's media type, such as application/pdf."}}, false)
		content.put("type", buildIndexExpression(".args", name))
	}
	return buildObjectLiteral(content)
}
