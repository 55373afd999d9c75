package snapshot

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/policies"
)

// policySource is a policy or data file on disk, or the bundle as a whole.
type policySource struct {
	name string // relative to its policy directory, so that moving the directory drops nothing
	path string // empty for the bundle
}

// listPolicySources leaves out the files of the bundle, which is replaced atomically,
// and empty data files, since a file that is being rewritten is empty at first. An empty Rego file does not compile.
func listPolicySources(files []policies.File, hasBundle bool) []policySource {
	var sources []policySource
	for _, file := range files {
		if !file.IsBundled() && (file.IsRego() || strings.TrimSpace(file.Text) != "") {
			sources = append(sources, policySource{name: path.Join(file.App, file.Name), path: file.Path})
		}
	}
	if hasBundle {
		sources = append(sources, policySource{name: "the bundle"})
	}
	return sources
}

// ListDroppedSources names the policy and data files of s that next lacks.
// If next is nil, because it did not load, it names those that are no longer on disk.
func (s *Snapshot) ListDroppedSources(next *Snapshot) []string {
	var dropped []string
	for _, source := range s.policySources {
		if !isSourcePresent(source, next) {
			dropped = append(dropped, source.name)
		}
	}
	return dropped
}

func isSourcePresent(source policySource, next *Snapshot) bool {
	if next != nil {
		return slices.ContainsFunc(next.policySources, func(candidate policySource) bool { return candidate.name == source.name })
	}
	_, err := os.Stat(source.path)
	return source.path == "" || err == nil
}
