package policies

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

// maxValidatedEntries is how many entries of a table are tried in an element. The rest are checked on the calls that meet them.
const maxValidatedEntries = 100

// getPlaceholderValue is a valid value for a key whose own value only a call knows.
func getPlaceholderValue(key string) any {
	switch key {
	case "amount", "limit", "credits", "per_second", "burst":
		return json.Number("1")
	case "over":
		return "refuse"
	default:
		return "day"
	}
}

// validateElement asks the reader that calls use, so that loading and running agree.
func validateElement(rule string, element any) (err error) {
	elements := []any{element}
	switch rule {
	case "mask":
		_, err = readMasks(elements)
	case "rate":
		_, err = readBuckets("", elements)
	case "approval":
		_, err = readApprovals(elements)
	case "charge":
		_, _, err = readCharges(elements)
	}
	return err
}

// checkElement refuses an element that would refuse every call that meets it, or that would count too little.
func (c *checker) checkElement(name string, rule *ast.Rule, b *bodyAnalysis) {
	if !slices.ContainsFunc(b.result, func(s *inferredType) bool { return s.kind == "object" }) || name == "mask" {
		validateValues(b, b.result, "day", func(element any) error { return validateElement(name, element) }, rule.Location)
	}
	for _, element := range b.result[:min(len(b.result), maxValidatedEntries)] {
		if element.kind == "object" && element.elements == nil && element.definedIn.isEmpty() {
			c.checkFields(name, element, b, cmp.Or(element.location, rule.Location))
		}
	}
	if name != "charge" && name != "approval" {
		return
	}
	for _, r := range b.optionalReads {
		// A rule for whichever tools have the argument is not about a search that happens to filter by it.
		if b.hasExplicitTools || !r.optionalIn.subtract(c.readTools).isEmpty() || b.applicableTools.subtract(r.optionalIn).isEmpty() {
			c.reportAt(r.location, "%s is optional in %s, and a call without it would escape this %s; read it with object.get(%s, %q, …), "+
				"or give it a default in the adapter", r.path(), c.describeTools(r.optionalIn), name, r.parent.path(), r.name)
		}
	}
}

func (c *checker) checkFields(name string, element *inferredType, b *bodyAnalysis, location *ast.Location) {
	valid := map[string]any{}
	for key := range element.fields {
		valid[key] = getPlaceholderValue(key)
	}
	if err := validateElement(name, valid); err != nil {
		c.reportAt(location, "%v", err)
		return
	}
	for _, key := range config.SortedKeys(element.fields) {
		validateValues(b, element.fields[key], valid[key], func(field any) error {
			changed := maps.Clone(valid)
			changed[key] = field
			return validateElement(name, changed)
		}, location)
	}
	c.recordApproverReferences(name, element, location)
	if name == "approval" {
		approvers, _ := element.fields["by"].listStringLiterals()
		for _, by := range approvers {
			if _, granted := c.approvers.names[by]; !granted && by != "" {
				c.reportAt(cmp.Or(element.fields["by"][0].location, location), "no role grants %q, so nobody could approve; %s", by, source.SuggestName(by, c.approvers.listNames()))
			}
		}
	}
	if name == "charge" && b.iterationLocation != nil {
		key, amount := element.fields["key"], slices.Concat(element.fields["amount"], element.fields["credits"])
		if key == nil || len(key) == 1 && key[0].literal != nil && strings.Contains(amount.path(), "[_]") {
			c.reportAt(b.iterationLocation, "this charge iterates, and two equal elements would count once; "+
				"give each its own \"key\", such as i from `some i, line in …`")
		}
	}
}

// validateValues reports a value that can never pass, and any wrong word among several. Other wrong ones may be filtered out.
func validateValues(b *bodyAnalysis, v typeUnion, valid any, validate func(any) error, location *ast.Location) {
	samples := map[string]any{"string": "day", "number": json.Number("1"), "boolean": true, "object": map[string]any{}, "array": []any{}, "set": []any{}}
	_, expectsString := valid.(string)
	var firstErr error
	passed := len(v) > maxValidatedEntries
	for _, s := range v[:min(len(v), maxValidatedEntries)] {
		sample := samples[s.kind]
		switch {
		case !s.definedIn.isEmpty() && !s.definedIn.intersects(b.applicableTools):
			continue
		case s.literal != nil:
			sample, _ = ast.JSON(s.literal) // a scalar always converts
		case s.kind == "", s.kind == "string" && expectsString:
			passed = true
			continue
		}
		err := validate(sample)
		if text, _ := sample.(string); err != nil && expectsString && text != "" {
			b.checker.reportAt(cmp.Or(s.location, location), "%v", err)
			return
		}
		passed = passed || err == nil
		if err != nil && firstErr == nil {
			firstErr, location = err, cmp.Or(s.location, location)
		}
	}
	if !passed && firstErr != nil {
		b.checker.reportAt(location, "%v", firstErr)
	}
}
