package approvals

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSupersedeKeepsEveryChangeInBoundedSpace(t *testing.T) {
	names := []string{"customer", "total", "due"}
	generator := rapid.MapOf(rapid.SampledFrom(names), rapid.SampledFrom([]any{"a", "b", "c"}))
	rapid.Check(t, func(t *rapid.T) {
		request := &Request{ApprovalPayload: ApprovalPayload{Facts: generator.Draw(t, "first")}}
		var history []ApprovalPayload
		for _, facts := range rapid.SliceOfN(generator, 1, 30).Draw(t, "later") {
			next := &Request{ApprovalPayload: ApprovalPayload{Facts: facts}}
			next.Supersede(request)
			history = append(history, request.ApprovalPayload)
			request = next
		}
		retained := request.EarlierVersions()
		if len(retained) > len(names)+2 {
			t.Fatalf("%d versions are kept for %d values", len(retained), len(names))
		}
		for _, name := range names {
			differs := func(version ApprovalPayload) bool { return version.Facts[name] != request.Facts[name] }
			if expected := slices.ContainsFunc(history, differs); slices.ContainsFunc(retained, differs) != expected {
				t.Fatalf("%s changed: expected %t in %v", name, expected, retained)
			}
		}
	})
}
