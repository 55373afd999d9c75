package importer

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
)

// readReplies notes how to take the operation's replies, and returns the shape of a good one.
func (r *openAPI) readReplies(op *operation, definition node) *shape {
	reply := &shape{}
	var mediaTypes []string
	for status, response := range definition.get("responses").entries() {
		if !strings.HasPrefix(status, "2") {
			continue
		}
		response, _ = r.resolveReference(response) // a reply is passed on whether or not it is described
		candidates := r.listBodies(response, definition, "produces")
		for _, content := range candidates {
			mediaTypes = append(mediaTypes, content.mediaType)
		}
		if best := selectPreferredBody(candidates); best != nil && reply.kind == anyKind {
			reply = best.shape
		}
	}
	r.findNumbers(reply)
	if mediaTypes != nil && !slices.Contains(mediaTypes, jsonType) {
		op.parameters = append(op.parameters, parameter{name: "Accept", in: "header", fixed: quoteString(strings.Join(sortUnique(mediaTypes), ", "))})
	}
	if reply.kind == fileKind || mediaTypes != nil && !slices.ContainsFunc(mediaTypes, jsonTypes.MatchString) {
		op.outcomes = append(op.outcomes, mapping{
			{"when", code(".reply.status >= 200 and .reply.status < 300 and .reply.file")}, {"is", "ok"}, {"value", code(".reply.file")},
		})
	}
	if definition.get("responses", "304").isPresent() {
		op.outcomes = append(op.outcomes, mapping{{"when", code(".reply.status == 304")}, {"is", "already_done"}})
	}
	if definition.get("responses", "404").isPresent() && reply.kind == arrayKind && op.effect == adapters.Read && !strings.Contains(op.describedPath, "{") {
		op.outcomes = append(op.outcomes, mapping{{"when", code(".reply.status == 404 and .reply.body != null")}, {"is", "empty"}})
	}
	return reply
}

// findNumbers notes the fields that hold money or a large id, so that they are strings even when their value is small and whole.
func (r *openAPI) findNumbers(reply *shape) {
	type named struct {
		shape *shape
		name  string
	}
	const maxLength = 200_000 // unions of cyclic types make new shapes without end
	for queue := []named{{reply, ""}}; len(queue) > 0 && len(r.sampled) < maxLength; queue = queue[1:] {
		s, name := queue[0].shape, queue[0].name
		if name != "" && (s.kind == decimalKind || isLargeID(s, name)) {
			r.quoted = append(r.quoted, name)
		}
		if s.isScalar() || r.sampled[s] {
			continue
		}
		r.sampled[s] = true
		for _, f := range s.fields {
			queue = append(queue, named{f.shape(), f.name})
		}
		for _, branch := range s.branches {
			queue = append(queue, named{branch, name})
		}
		if s.inner != nil {
			queue = append(queue, named{s.inner(), name})
		}
	}
}
