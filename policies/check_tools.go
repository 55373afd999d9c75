package policies

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/source"
)

// checkAgainstTools checks what the body reads against the tools that it is about, within those of the body around it.
func (b *bodyAnalysis) checkAgainstTools(within toolSet) {
	b.tools = b.tools.intersect(within)
	for _, h := range b.helpers {
		var tools toolSet
		for _, definition := range h.definitions {
			tools = tools.union(definition.tools)
		}
		if !b.hasExplicitTools || !tools.isEmpty() && h.isCondition() {
			b.tools = b.tools.intersect(tools)
		}
	}
	b.applicableTools = b.tools
	if b.tools.isEmpty() {
		return
	}
	for _, r := range b.reads {
		b.checkRead(r)
	}
	for _, h := range b.helpers {
		b.checkHelper(h)
	}
	b.checkComparisons(b.applicableTools)
	for _, inner := range b.nestedBodies {
		inner.checkAgainstTools(b.applicableTools)
		b.typeErrors = append(b.typeErrors, inner.typeErrors...)
	}
	b.findOptionalReads()
}

// isCondition tells a helper that says yes or no from one that gives a value.
func (h helperCall) isCondition() bool {
	return !slices.ContainsFunc(h.definitions, func(d *bodyAnalysis) bool { return d.result[0].kind != "boolean" })
}

func (b *bodyAnalysis) checkRead(r fieldRead) {
	missingTools := b.tools.subtract(r.definedIn)
	switch {
	case !b.tools.intersects(r.definedIn), b.hasExplicitTools && r.onUndefined == undefinedFails && !missingTools.isEmpty() && !b.testsPresence(r):
		b.addTypeError(r.location, "there is no %s in %s; %s", r.path(), b.checker.describeTools(missingTools), source.SuggestName(r.name, r.parent.listFieldNames(missingTools)))
	case r.onUndefined == undefinedDefaulted:
	case !b.applicableTools.intersects(r.definedIn):
		b.addTypeError(r.location, "there is no %s in %s, and no other tool has the rest of what this rule reads; %s",
			r.path(), b.checker.describeTools(b.applicableTools), source.SuggestName(r.name, r.parent.listFieldNames(b.applicableTools)))
	default:
		b.applicableTools = b.applicableTools.intersect(r.definedIn)
	}
}

func (b *bodyAnalysis) checkHelper(h helperCall) {
	var applies toolSet
	for _, definition := range h.definitions {
		applies = applies.union(definition.applicableTools)
	}
	missingTools := b.applicableTools.subtract(applies)
	// A condition may choose among the tools that the rule names. A value must be there for each.
	mustCover := b.hasExplicitTools && h.onUndefined == undefinedFails && !h.isCondition()
	if missingTools.isEmpty() || !mustCover && b.applicableTools.intersects(applies) {
		b.applicableTools = b.applicableTools.intersect(applies)
		return
	}
	for _, definition := range h.definitions {
		for _, r := range definition.reads {
			if missing := missingTools.intersect(definition.tools).subtract(r.definedIn); r.onUndefined != undefinedDefaulted && !missing.isEmpty() {
				b.addTypeError(h.location, "%s needs %s, which is not in %s; %s",
					h.name, r.path(), b.checker.describeTools(missing), source.SuggestName(r.name, r.parent.listFieldNames(missing)))
				return
			}
		}
	}
	if mustCover {
		b.addTypeError(h.location, "%s is never defined for %s; define it there too, or give it a default", h.name, b.checker.describeTools(missingTools))
	}
}

// testsPresence reports whether the body asks if the argument is there, itself or in a helper.
func (b *bodyAnalysis) testsPresence(r fieldRead) bool {
	return slices.ContainsFunc(b.reads, func(other fieldRead) bool { return other.onUndefined == undefinedTested && other.path() == r.path() }) ||
		slices.ContainsFunc(b.helpers, func(h helperCall) bool { return len(h.definitions) == 1 && h.definitions[0].testsPresence(r) })
}

func (b *bodyAnalysis) findOptionalReads() {
	add := func(r fieldRead, covered toolSet) {
		r.optionalIn = r.optionalIn.intersect(b.applicableTools).subtract(covered)
		isSameRead := func(other fieldRead) bool { return other.location == r.location && other.name == r.name }
		if !r.optionalIn.isEmpty() && !slices.ContainsFunc(b.optionalReads, isSameRead) && !b.testsPresence(r) {
			b.optionalReads = append(b.optionalReads, r)
		}
	}
	for _, r := range b.reads {
		if r.onUndefined == undefinedFails {
			add(r, toolSet{})
		}
	}
	for _, inner := range b.nestedBodies {
		for _, r := range inner.optionalReads {
			// A comprehension over a list that is left out is empty, but one that skips a line undercounts.
			if r.isInList() {
				add(r, toolSet{})
			}
		}
	}
	for _, h := range b.helpers {
		var covered toolSet // by a default, an else or another definition
		for _, definition := range h.definitions {
			guaranteedTools := definition.applicableTools
			for _, r := range definition.optionalReads {
				guaranteedTools = guaranteedTools.subtract(r.optionalIn)
			}
			covered = covered.union(guaranteedTools)
		}
		for _, definition := range h.definitions {
			for _, r := range definition.optionalReads {
				add(r, covered)
			}
		}
	}
}

func (r fieldRead) isInList() bool { return strings.Contains(r.path(), "[_]") }
