package approvals

import (
	"maps"
	"strconv"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// EarlierVersions returns the superseded terms that the request keeps, oldest first.
// Each value that differed from the current one in any version differs in at least one of them.
func (r *Request) EarlierVersions() []ApprovalPayload {
	if r.Earlier == nil {
		return nil
	}
	return append([]ApprovalPayload{*r.Earlier}, r.Intermediate...)
}

// Supersede makes r the version after previous. It keeps the first version, previous itself, and each version in between
// that was the first to change some value. The number of versions is thus bounded by the number of values.
func (r *Request) Supersede(previous *Request) {
	if previous.Earlier == nil {
		r.Earlier, r.Intermediate = &previous.ApprovalPayload, nil
		return
	}
	r.Earlier, r.Intermediate = previous.Earlier, nil
	original, changedPaths := flattenTerms(*r.Earlier), map[string]bool{}
	for _, version := range previous.Intermediate {
		knownCount := len(changedPaths)
		addChangedPaths(changedPaths, original, flattenTerms(version))
		if len(changedPaths) > knownCount {
			r.Intermediate = append(r.Intermediate, version)
		}
	}
	r.Intermediate = append(r.Intermediate, previous.ApprovalPayload)
}

// addChangedPaths adds to paths each key that before and after do not map to the same value.
func addChangedPaths(paths map[string]bool, before, after map[string]string) {
	union := maps.Clone(before)
	maps.Copy(union, after)
	for path := range union {
		if before[path] != after[path] {
			paths[path] = true
		}
	}
}

// flattenTerms maps the path of each scalar in terms to its JSON encoding.
func flattenTerms(terms ApprovalPayload) map[string]string {
	var root any
	_ = jsonvalue.Unmarshal(jsonvalue.Encode(terms), &root) // Encode yields valid JSON
	scalars := map[string]string{}
	addScalars(scalars, "", root)
	return scalars
}

func addScalars(scalars map[string]string, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			addScalars(scalars, path+strconv.Quote(key), member)
		}
	case []any:
		for index, element := range value {
			addScalars(scalars, path+"["+strconv.Itoa(index)+"]", element)
		}
	default:
		scalars[path] = jsonvalue.Canonicalize(value)
	}
}
