package adapters

// AcceptsResult reports whether result satisfies the tool's output schema. A tool without one accepts any result.
func (t *Tool) AcceptsResult(result map[string]any) bool {
	return t.output == nil || t.output.Validate(result) == nil
}
