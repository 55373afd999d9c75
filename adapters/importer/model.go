package importer

import (
	"slices"

	"github.com/countersign-mcp/countersign/adapters"
)

// api is what any kind of description says, in the terms that an adapter needs.
type api struct {
	title, server, basePath string
	auth                    mapping
	headers                 mapping  // for every step
	quoted                  []string // the reply's fields whose numbers are returned as strings
	operations              []*operation
	notes                   []string
}

type operation struct {
	label, name, description string
	groups                   []string // its tags, or its entity set
	describedPath            string   // as --path selects it
	method, path             string
	effect                   adapters.Effect
	parameters               []parameter
	body                     *body
	search                   *search
	guard                    *guard
	outcomes                 []mapping
	paging                   mapping
	result                   code // what is done to the reply, before its numbers are quoted

	tool  mapping
	notes []string
	err   error // why it is skipped
}

type parameter struct {
	name, in, description string
	shape                 *shape
	required              bool
	style                 string // as OpenAPI 3 names them, or tabDelimited, or json
	explode               bool
	literal               code   // writes it as an OData literal
	variable              string // of the organisation, which supplies it
	fixed                 code   // supplies it otherwise
	fallback              code   // stands in for an argument that is left out
}

type body struct {
	mediaType string
	required  bool
	shape     *shape
	encodings map[string]parameter // the style of a form's fields
}

// search is a parameter that takes a filter language, and the fields to build its text from.
type search struct {
	parameter string // empty where each condition is a parameter of its own
	dialect   code   // turns conditions into the text
	fields    []field
	sortable  []string
}

// guard is a record that is read before the operation, for its version or its company.
type guard struct {
	path    string
	record  code // where the reply has it
	version bool
	owners  []field
}

type kind string

const (
	anyKind     kind = ""
	stringKind  kind = "string"
	integerKind kind = "integer"
	decimalKind kind = "decimal"
	booleanKind kind = "boolean"
	fileKind    kind = "file"
	objectKind  kind = "object"
	arrayKind   kind = "array"
	unionKind   kind = "union"
)

// shape is a type. Shapes refer to each other in cycles, so the parts of one are made on demand.
type shape struct {
	kind                         kind
	format, pattern, description string
	nullable, readOnly           bool
	unsearchable                 bool
	enum                         []string
	bounds                       mapping // minimum, maxLength and the like
	defaultValue                 string  // the ERP's default
	encoding                     code    // writes a value as the ERP takes it in a body
	literal                      string  // its type in a filter or key, where its kind and format do not say

	fields   []field
	open     bool      // it takes other fields too
	inner    lazyShape // an array's items, or an open object's values
	branches []*shape
	err      error
}

type lazyShape func() *shape

func newResolvedShape(s *shape) lazyShape { return func() *shape { return s } }

type field struct {
	name     string
	shape    lazyShape
	required bool
}

func (s *shape) isScalar() bool {
	return slices.Contains([]kind{stringKind, integerKind, decimalKind, booleanKind}, s.kind)
}

func (s *shape) findField(name string) *shape {
	if i := slices.IndexFunc(s.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return s.fields[i].shape()
	}
	return nil
}

// getItemShape is never nil.
func (s *shape) getItemShape() *shape {
	if s.inner == nil {
		return &shape{}
	}
	return s.inner()
}

func (s shape) cloneWith(change func(*shape)) *shape {
	change(&s)
	return &s
}
