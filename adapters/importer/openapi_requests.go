package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// The proxy writes these headers itself, or they would change what the request means.
	reservedHeaders = regexp.MustCompile(`(?i)^(?:accept|accept-encoding|authorization|connection|content-length|content-type|cookie|host|` +
		`transfer-encoding|x-http-method(?:-override)?|x-method-override)$`)
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

	filterName      = regexp.MustCompile(`(?i)^(?:\$?filters?|\$apply|\$compute|where|(?:sql|or_?)filters?|sql|domain_?filter)$`)
	queryName       = regexp.MustCompile(`(?i)^(?:q|query|\$?search|criteria|conditions?|domain)$`)
	languagePattern = regexp.MustCompile(`(?i)\bsql\b|query language|expression|syntax|\boperators?\b|\bselect\b.+\bfrom\b|query statement|query used to filter`)
	fieldListNames  = []string{"$select", "$expand", "$orderby"}

	quotedPlaceholder = regexp.MustCompile(`'\{[^{}]*\}'|\{[^{}]*\}`)
)

// listDeclaredParameters lets an operation's own replace those of its path.
func (r *openAPI) listDeclaredParameters(item, definition node) (declared []node, err error) {
	for _, owner := range []node{item, definition} {
		if list := owner.get("parameters"); list.isMapping() && len(list.Content) > 0 || list.getString() != "" {
			return nil, errors.New("its parameters are not a list")
		}
		for _, p := range owner.get("parameters").listElements() {
			if p, err = r.resolveReference(p); err != nil {
				return nil, fmt.Errorf("a parameter: %w", err)
			}
			if p.getString("name") == "" && p.getString("in") != "body" {
				return nil, errors.New("a parameter has no name")
			}
			declared = append(slices.DeleteFunc(declared, func(other node) bool {
				return other.getString("name") == p.getString("name") && other.getString("in") == p.getString("in")
			}), p)
		}
	}
	return declared, nil
}

func (r *openAPI) readParameters(op *operation, declared []node, reply *shape) error {
	for _, definition := range declared {
		p := r.readParameter(definition)
		switch {
		case p.in == "body" || p.in == "formdata", r.secured[[2]string{p.in, strings.ToLower(p.name)}], p.in == "header" && reservedHeaders.MatchString(p.name):
			continue
		case !slices.Contains([]string{"path", "query", "header", "cookie"}, p.in):
			return fmt.Errorf("parameter %s is in %q, which is no part of a request", p.name, p.in)
		case (p.in == "header" || p.in == "cookie") && !headerName.MatchString(p.name):
			return fmt.Errorf("%q cannot be the name of a %s", p.name, p.in)
		case p.in != "path" && acceptsFilterExpression(p) && !r.bindings.isKeptAsArgument(p.name):
			if search := r.buildSearch(p, definition, reply); search != nil && op.search == nil {
				op.search = search
			} else if hint := fmt.Sprintf("raw filter text; map it by hand, or add --keep '%s'", p.name); p.required {
				return fmt.Errorf("it needs %s, which takes %s", p.name, hint)
			} else {
				op.notes = append(op.notes, fmt.Sprintf("%s is left out, since it takes %s", p.name, hint))
			}
			continue
		case slices.Contains(fieldListNames, p.name):
			p.shape = buildFieldListShape(p.shape)
		case p.in == "header" && strings.HasSuffix(toPhrase(p.name), "idempotency key") && p.shape.format == "" && p.shape.pattern == "":
			p.required, p.fallback, p.description = false, ".call.reference", "Leave this out: the proxy sends a key of its own."
		}
		op.parameters = append(op.parameters, p)
	}
	return nil
}

func (r *openAPI) readParameter(definition node) parameter {
	p := parameter{
		name: definition.getString("name"), in: strings.ToLower(definition.getString("in")), description: definition.getString("description"),
		required: definition.getBool("required"),
	}
	p.style = "form"
	if p.in == "path" || p.in == "header" {
		p.style = "simple"
	}
	switch content := selectPreferredBody(r.listBodies(definition, node{}, "")); {
	case r.isSwagger && !definition.get("schema").isPresent():
		format := definition.getString("collectionFormat")
		p.shape, p.explode = r.getShape(definition), format == "multi"
		p.style = cmp.Or(map[string]string{"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}[format], p.style)
	case content != nil && !r.isSwagger:
		p.shape = content.shape
		if jsonTypes.MatchString(content.mediaType) {
			p.style = "json"
		}
	default:
		p.shape = r.getShape(definition.get("schema"))
		p.style, p.explode = getParameterStyle(definition, p.style)
	}
	if p.shape.kind == anyKind && p.style != "json" {
		p.shape = p.shape.cloneWith(func(s *shape) { s.kind = stringKind })
	}
	return p
}

func getParameterStyle(definition node, defaultStyle string) (style string, explode bool) {
	style = cmp.Or(definition.getString("style"), defaultStyle)
	return style, definition.getBool("explode") || definition.getString("explode") == "" && style == "form"
}

func acceptsFilterExpression(p parameter) bool {
	s := p.shape
	if s.kind == arrayKind {
		s = s.getItemShape()
	}
	return s.kind == stringKind && s.enum == nil && s.format == "" &&
		(filterName.MatchString(p.name) || queryName.MatchString(p.name) && languagePattern.MatchString(p.description))
}

// buildFieldListShape keeps a nested filter out of $expand and its like.
func buildFieldListShape(s *shape) *shape {
	return s.cloneWith(func(local *shape) {
		if s.kind == arrayKind && s.getItemShape().kind == stringKind {
			local.inner = newResolvedShape(buildFieldListShape(s.getItemShape()))
		} else if s.kind == stringKind && s.enum == nil {
			local.pattern = `^[\w/,.* ]*$`
		}
	})
}

// buildSearch knows OData's language, weclapp's parameters, and the language whose examples read Status=="PAID".
func (r *openAPI) buildSearch(p parameter, definition node, reply *shape) *search {
	found := &search{parameter: p.name}
	switch {
	case p.in != "query":
		return nil
	case p.name == "$filter" && reply.findField("d") != nil:
		found.dialect, reply = "odata_v2_filter", reply.findField("d")
	case p.name == "$filter":
		found.dialect = "odata_filter"
	case p.name == "where" && strings.Contains(definition.getString("example"), "=="):
		found.dialect = "expression_filter"
	case p.name == "filter" && r.isWeclapp:
		found.parameter, found.dialect = "", "suffix_filter"
	default:
		return nil
	}
	for _, f := range reply.fields {
		if list := f.shape(); list.kind == arrayKind && len(list.getItemShape().fields) > len(reply.getItemShape().fields) {
			reply = list
		}
	}
	for _, f := range reply.getItemShape().fields {
		if isSearchable(f) {
			found.fields = append(found.fields, field{name: f.name, shape: newResolvedShape(f.shape().cloneWith(normalizeFilterShape))})
		}
	}
	if found.fields == nil {
		return nil
	}
	return found
}

// normalizeFilterShape makes a date of one that replies write as /Date(…)/.
func normalizeFilterShape(s *shape) {
	if s.format == msDate {
		s.format = "date"
	}
}

// bindParameters fits the parameters to the path as it is written, and binds those that name the company.
// The path's first bytes come from the server, whose variables are all the operator's to set.
func bindParameters(op *operation, bindings *variableBindings, fromServer int) (err error) {
	path, _, _ := strings.Cut(op.path, "#")
	path, query, _ := strings.Cut(path, "?")
	fixed, _ := url.ParseQuery(query)
	var placed []parameter
	op.path = ""
	end := 0
	for _, entityLocation := range quotedPlaceholder.FindAllStringIndex(path, -1) {
		before, written := path[:entityLocation[0]], path[entityLocation[0]:entityLocation[1]]
		p := parameter{name: strings.Trim(written, "'{}"), in: "path", shape: &shape{kind: stringKind}}
		if i := slices.IndexFunc(op.parameters, func(local parameter) bool { return local.in == "path" && local.name == p.name }); i >= 0 {
			p = op.parameters[i]
		}
		segments := strings.Split(strings.TrimRight(before, "/("), "/")
		p.required, p.variable = true, bindings.getParameterVariable(p, segments[len(segments)-1])
		if entityLocation[0] < fromServer {
			p.variable = cmp.Or(p.variable, toPortableName(p.name))
		}
		switch {
		case strings.HasPrefix(p.shape.pattern, "^'"): // OData's own generator asks the caller for the quotes
			p.shape, p.description, p.literal = &shape{kind: stringKind}, "", formatJQ("odata_literal(%s)", "string")
		case written[0] == '\'':
			p.literal = formatJQ("odata_literal(%s)", "string")
		case strings.LastIndexByte(before, '(') > strings.LastIndexByte(before, ')'):
			p.literal = formatJQ("odata_literal(%s)", "word")
		}
		if p.style == "matrix" && p.explode && !p.shape.isScalar() {
			err = fmt.Errorf("parameter %s has the exploded matrix style, which an adapter cannot write", p.name)
		}
		op.path += path[end:entityLocation[0]] + map[string]string{"label": ".", "matrix": ";" + url.PathEscape(p.name) + "="}[p.style] + "{" + p.name + "}"
		end = entityLocation[1]
		if !slices.ContainsFunc(placed, func(local parameter) bool { return local.name == p.name }) {
			placed = append(placed, p)
		}
	}
	op.path += path[end:]
	for _, p := range op.parameters {
		if p.in == "path" && slices.ContainsFunc(placed, func(local parameter) bool { return local.name == p.name }) {
			continue
		}
		for name, values := range fixed {
			if p.in == "path" && values[0] == "{"+p.name+"}" {
				p.name, p.in, p.style = name, "query", "form"
			}
		}
		if p.in != "path" {
			if p.fixed == "" {
				p.variable = bindings.getParameterVariable(p, "")
			}
			delete(fixed, p.name)
			placed = append(placed, p)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fixed)) {
		placed = append(placed, parameter{name: name, in: "query", fixed: quoteString(fixed.Get(name))})
	}
	op.parameters = placed
	return err
}

func (r *openAPI) readBody(op *operation, definition node, declared []node) error {
	request, err := r.resolveReference(definition.get("requestBody"))
	if err != nil {
		return fmt.Errorf("its body: %w", err)
	}
	form := &body{mediaType: formType, shape: &shape{kind: objectKind}, encodings: map[string]parameter{}}
	for _, local := range declared {
		switch strings.ToLower(local.getString("in")) {
		case "body":
			request = local
		case "formdata":
			p := r.readParameter(local)
			form.shape.fields, form.encodings[p.name] = append(form.shape.fields, field{p.name, newResolvedShape(p.shape), p.required}), p
			if p.shape.kind == fileKind || slices.Equal(r.listMediaTypes(definition, "consumes"), []string{multipartType}) {
				form.mediaType = multipartType
			}
		}
	}
	op.body = selectPreferredBody(r.listBodies(request, definition, "consumes"))
	if op.body != nil {
		op.body.required = request.getBool("required")
	} else if form.shape.fields != nil {
		op.body = form
	}
	if op.body != nil && op.body.mediaType == multipartType {
		op.body.shape = withFileParts(op.body.shape)
	}
	if op.body != nil && (op.method == "GET" || op.method == "HEAD") {
		if op.body.required {
			return fmt.Errorf("it needs a body, which a %s does not carry", op.method)
		}
		op.body = nil
	}
	return nil
}

func (r *openAPI) listMediaTypes(definition node, key string) []string {
	for _, owner := range []node{definition, r.root} {
		if local := owner.getStrings(key); local != nil {
			return local
		}
	}
	return []string{jsonType}
}

// listBodies lists the forms that a body or reply may take. Swagger names their media types in the operation, under key.
func (r *openAPI) listBodies(owner, definition node, key string) (candidates []*body) {
	add := func(mediaType string, schema, encodings node) {
		b := &body{shape: r.getShape(schema), encodings: map[string]parameter{}}
		b.mediaType, _, _ = strings.Cut(strings.ToLower(toSingleLine(mediaType, maxFieldDescriptionLength)), ";")
		b.mediaType = strings.TrimSpace(b.mediaType)
		if strings.Contains(b.mediaType, "*") && (b.shape.kind == objectKind || b.shape.kind == arrayKind) {
			b.mediaType = jsonType
		}
		for name, encoding := range encodings.entries() {
			if encoding.get("style").isPresent() || encoding.get("explode").isPresent() {
				p := parameter{}
				p.style, p.explode = getParameterStyle(encoding, "form")
				b.encodings[name] = p
			}
		}
		candidates = append(candidates, b)
	}
	if schema := owner.get("schema"); r.isSwagger && schema.isPresent() {
		for _, mediaType := range r.listMediaTypes(definition, key) {
			add(mediaType, schema, node{})
		}
	}
	for mediaType, content := range owner.get("content").entries() {
		add(mediaType, content.get("schema"), content.get("encoding"))
	}
	return candidates
}

func selectPreferredBody(candidates []*body) *body {
	if candidates == nil {
		return nil
	}
	rank := func(b *body) int {
		return slices.Index([]bool{b.mediaType == jsonType, jsonTypes.MatchString(b.mediaType), b.mediaType == formType, b.mediaType == multipartType, true}, true)
	}
	return slices.MinFunc(candidates, func(a, b *body) int { return rank(a) - rank(b) })
}
