package policies

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/countersign-mcp/countersign/internal/source"
)

// undefinedBehavior is what becomes of a body when something that it reads is undefined.
type undefinedBehavior int

const (
	undefinedFails     undefinedBehavior = iota // the body fails
	undefinedTested                             // the body fails, and says that it means to
	undefinedDefaulted                          // the body goes on: under not, or in object.get
)

// walk follows a compiled body. The compiler has flattened it, and put each variable's binding before its uses.
func (b *bodyAnalysis) walk(expressions ast.Body) {
	for _, expr := range expressions {
		b.location, b.isNegated = cmp.Or(expr.Location, b.location), expr.Negated
		if len(expr.With) > 0 {
			continue // it is about another input
		}
		switch terms := expr.Terms.(type) {
		case *ast.Term:
			b.eval(terms, undefinedTested)
		case []*ast.Term:
			b.analyzeCall(expr.Operator(), terms[1:])
		case *ast.Every:
			domain, inner := b.eval(terms.Domain, undefinedFails), b.newNestedBody()
			inner.bind(terms.Key, domain.getKeyTypes())
			inner.bind(terms.Value, domain.getMemberTypes())
			inner.walk(terms.Body)
		default:
			ast.WalkBodies(expr, func(below ast.Body) bool {
				b.newNestedBody().walk(below)
				return true
			})
		}
	}
}

func (b *bodyAnalysis) newNestedBody() *bodyAnalysis {
	inner := b.checker.newBody(b.location)
	inner.vars, inner.depth = maps.Clone(b.vars), b.depth
	b.nestedBodies = append(b.nestedBodies, inner)
	return inner
}

func (b *bodyAnalysis) isUnbound(term *ast.Term) bool {
	name, isVar := term.Value.(ast.Var)
	return isVar && b.vars[name] == nil
}

// bind matches a term, which is mostly a new variable, with a value.
func (b *bodyAnalysis) bind(term *ast.Term, v typeUnion) {
	if len(v) == 0 {
		v = newAnyType(false)
	}
	switch {
	case term == nil:
	case b.isUnbound(term):
		b.vars[term.Value.(ast.Var)] = v
	default:
		b.analyzeEquality(b.eval(term, undefinedFails), v, !b.isNegated)
	}
}

func (b *bodyAnalysis) eval(term *ast.Term, onUndefined undefinedBehavior) typeUnion {
	if b.isNegated {
		onUndefined = undefinedDefaulted
	}
	location := cmp.Or(term.Location, b.location)
	built := &inferredType{kind: ast.ValueName(term.Value), location: location, isComplete: true}
	add := func(element *ast.Term) {
		v := b.eval(element, undefinedFails)
		built.elements, built.isComplete = append(built.elements, v...), built.isComplete && len(v) == 1
	}
	switch term := term.Value.(type) {
	case ast.Var:
		if b.vars[term] == nil {
			b.vars[term] = newAnyType(false)
		}
		return b.vars[term]
	case ast.Ref:
		return b.resolveRef(term, location, onUndefined)
	case ast.String, ast.Number, ast.Boolean, ast.Null:
		built.literal = term
	case *ast.Array:
		term.Foreach(add)
	case ast.Set:
		term.Foreach(add)
	case ast.Object:
		built.fields = map[string]typeUnion{}
		term.Foreach(func(key, field *ast.Term) {
			if name, ok := key.Value.(ast.String); ok {
				built.fields[string(name)] = b.eval(field, undefinedFails)
			} else {
				b.eval(key, undefinedFails)
				add(field)
			}
		})
	case *ast.ArrayComprehension:
		return b.analyzeComprehension("array", term.Body, term.Term)
	case *ast.SetComprehension:
		return b.analyzeComprehension("set", term.Body, term.Term)
	case *ast.ObjectComprehension:
		return b.analyzeComprehension("object", term.Body, term.Value)
	default:
		return newAnyType(false)
	}
	return typeUnion{built}
}

func (b *bodyAnalysis) analyzeComprehension(kind string, expressions ast.Body, element *ast.Term) typeUnion {
	inner := b.newNestedBody()
	inner.walk(expressions)
	inner.isNegated = false
	members := inner.eval(element, undefinedFails)
	return typeUnion{{kind: kind, elements: members, dependsOnCall: inner.iterationLocation != nil}}
}

// resolveRef goes down a reference, through the rules that it meets.
func (b *bodyAnalysis) resolveRef(ref ast.Ref, location *ast.Location, onUndefined undefinedBehavior) typeUnion {
	v := b.eval(ref[0], onUndefined)
	for _, step := range ref[1:] {
		switch name, isName := step.Value.(ast.String); {
		case isName:
			v = b.resolveField(v, string(name), location, onUndefined)
		case b.isUnbound(step):
			if v.dependsOnCall() && !b.isNegated {
				b.iterationLocation = cmp.Or(b.iterationLocation, location)
			}
			b.bind(step, v.getKeyTypes())
			v = b.checker.getMemberTypes(v)
		default:
			v = b.analyzeLookup(v, b.eval(step, undefinedFails), location, onUndefined)
		}
		if len(v) == 0 {
			v = newAnyType(false)
		}
		v = b.resolveRules(v, location, onUndefined)
	}
	return v
}

func (b *bodyAnalysis) resolveField(of typeUnion, name string, location *ast.Location, onUndefined undefinedBehavior) typeUnion {
	found := of.getFieldType(name)
	if found == nil {
		if path := of.path(); path != "" {
			b.addTypeError(location, "there is no %s.%s; %s", path, name, source.SuggestName(name, of.listFieldNames(b.checker.allTools)))
		}
		return newAnyType(of.dependsOnCall())
	}
	has, optional, bound := found.getToolSets()
	if bound {
		b.reads = append(b.reads, fieldRead{of, name, has, optional, location, onUndefined})
	}
	if len(of) > 1 || !optional.isEmpty() || slices.ContainsFunc(found, func(s *inferredType) bool { return s.isPartial || s.kind == "" }) {
		b.lookups = append(b.lookups, location)
	}
	return found
}

// analyzeLookup reads a table by a key that the rule has computed.
func (b *bodyAnalysis) analyzeLookup(table, key typeUnion, location *ast.Location, onUndefined undefinedBehavior) typeUnion {
	b.lookups = append(b.lookups, location)
	if names, isExhaustive := key.listStringLiterals(); isExhaustive && len(names) == 1 && table.dependsOnCall() {
		return b.resolveField(table, names[0], location, onUndefined)
	}
	if slices.ContainsFunc(table, func(s *inferredType) bool { return s.kind == "array" && s.dependsOnCall }) && key[0].literal == nil && !b.isNegated {
		b.iterationLocation = cmp.Or(b.iterationLocation, location)
	}
	if key.getSymbolTable() != nil {
		b.checkNames(key, table.getKeyTypes(), slices.ContainsFunc(table, func(s *inferredType) bool { return s.kind == "set" }))
	}
	return b.checker.getMemberTypes(table)
}

func (b *bodyAnalysis) analyzeCall(operator ast.Ref, operands []*ast.Term) {
	name := operator.String()
	if name == ast.Equality.Name {
		if b.isUnbound(operands[1]) {
			b.bind(operands[1], b.eval(operands[0], undefinedFails))
		} else {
			b.bind(operands[0], b.eval(operands[1], undefinedFails))
		}
		return
	}
	arity := min(max(b.checker.compiler.GetArity(operator), 0), len(operands))
	args := make([]typeUnion, arity)
	for i := range args {
		args[i] = b.eval(operands[i], undefinedFails)
	}
	isCondition := arity == len(operands)
	var result typeUnion
	if builtin := ast.BuiltinMap[name]; builtin != nil {
		result = b.analyzeBuiltin(builtin, args, isCondition)
	} else {
		result = b.applyRules(b.checker.compiler.GetRulesExact(operator), args, b.location, undefinedFails)
	}
	if !isCondition {
		b.bind(operands[arity], result)
	}
}

func (b *bodyAnalysis) analyzeBuiltin(builtin *ast.Builtin, args []typeUnion, isCondition bool) typeUnion {
	switch builtin {
	case ast.Equal, ast.NotEqual:
		if isCondition {
			b.analyzeEquality(args[0], args[1], (builtin == ast.Equal) != b.isNegated)
		} else {
			b.recordComparison(args[0], args[1])
		}
	case ast.LessThan, ast.LessThanEq, ast.GreaterThan, ast.GreaterThanEq:
		b.comparisons = append(b.comparisons, comparison{args[0], args[1], b.location})
	case ast.Member:
		b.analyzeMembership(args[0], args[1], isCondition)
	case ast.StartsWith:
		b.analyzeAffix(args[0], args[1], strings.HasPrefix, isCondition)
	case ast.EndsWith:
		b.analyzeAffix(args[0], args[1], strings.HasSuffix, isCondition)
	case ast.And, ast.Minus:
		if slices.Equal(args[0].listKinds(b.checker.allTools), []string{"set"}) {
			b.recordComparison(args[0].getMemberTypes(), args[1].getMemberTypes())
		}
	case ast.NumbersRange, ast.NumbersRangeStep:
		if from, to := args[0], args[1]; len(from) == 1 && len(to) == 1 && from[0].literal != nil && to[0].literal != nil {
			if err := checkRangeSize([]*ast.Term{ast.NewTerm(from[0].literal), ast.NewTerm(to[0].literal)}); err != nil {
				b.addTypeError(b.location, "%s: %v; compare with its ends instead", builtin.Name, err)
			}
		}
	case ast.ObjectGet:
		return slices.Concat(b.analyzeObjectGet(args[0], args[1]), args[2])
	case ast.ObjectKeys:
		return typeUnion{{kind: "set", elements: args[0].getKeyTypes(), keySource: args[0], dependsOnCall: args[0].dependsOnCall()}}
	}
	result := &inferredType{dependsOnCall: slices.ContainsFunc(args, typeUnion.dependsOnCall)}
	switch builtin.Decl.Result().(type) {
	case types.String:
		result.kind = "string"
	case types.Number:
		result.kind = "number"
	case types.Boolean:
		result.kind = "boolean"
	}
	return typeUnion{result}
}

// analyzeObjectGet is object.get without its default.
func (b *bodyAnalysis) analyzeObjectGet(object, key typeUnion) typeUnion {
	steps := []typeUnion{key}
	if len(key) == 1 && key[0].kind == "array" {
		if !key[0].isComplete {
			return newAnyType(object.dependsOnCall())
		}
		steps = nil
		for _, step := range key[0].elements {
			steps = append(steps, typeUnion{step})
		}
	}
	for _, step := range steps {
		names, isExhaustive := step.listStringLiterals()
		if !isExhaustive || len(names) > 1 {
			b.checkNames(step, object.getKeyTypes(), false)
			object = b.checker.getMemberTypes(object)
			continue
		}
		// A setting may be left out on purpose, so there only a likely misspelling is a fault.
		if path := object.path(); object.getFieldType(names[0]) == nil && (strings.HasPrefix(path, "data") || strings.HasPrefix(path, "input.org.vars")) {
			if _, isSimilar := source.FindNearest(names[0], object.listFieldNames(b.checker.allTools)); !isSimilar {
				return newAnyType(false)
			}
		}
		object = b.resolveRules(b.resolveField(object, names[0], b.location, undefinedDefaulted), b.location, undefinedDefaulted)
	}
	if len(object) == 0 {
		return newAnyType(false)
	}
	return object
}
