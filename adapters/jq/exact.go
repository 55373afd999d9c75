package jq

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/itchyny/gojq"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
)

// maxJoinedBytes stops a text that doubles itself before it takes the memory.
const maxJoinedBytes = 64 << 20

// prelude hides jq's own functions of these names, which add or compare in floating point, or have no bound.
const prelude = `
def tonumber: decimal;
def floor: _exact_floor;
def ceil: _exact_ceil;
def round: _exact_round;
def add: _exact_add;
def add(f): [f] | add;
def group_by(f): _exact_groups(map([f]));
def sort_by(f): [group_by(f)[][]];
def unique_by(f): [group_by(f)[][0]];
def min_by(f): group_by(f)[0][0];
def max_by(f): group_by(f)[-1][-1];
def sort: sort_by(.);
def unique: unique_by(.);
def min: min_by(.);
def max: max_by(.);
def IN(set): . as $wanted | any(set; . == $wanted);
def IN(wanted; set): [set] as $set | any(wanted; IN($set[]));
def range($from; $to; $by): $from | while($by > 0 and . < $to or $by < 0 and . > $to; . + $by);
def range($from; $to): range($from; $to; 1);
def _setpath($path; $value): setpath($path; $value);
def setpath($path; $value): _settable([$path]) | _setpath($path; $value);`

var (
	// literal takes apart the spellings that jq allows and JSON does not: 007.5, .5 and 5.
	literal    = regexp.MustCompile(`^0*(\d*)(?:(\.\d+)|\.)?(.*)$`)
	arithmetic = map[gojq.Operator]func(a, b money.Decimal) (money.Decimal, error){
		gojq.OpAdd: wrapInfallible(money.Decimal.Add),
		gojq.OpSub: wrapInfallible(money.Decimal.Sub),
		gojq.OpMul: wrapInfallible(money.Decimal.Mul),
		gojq.OpDiv: money.Decimal.Quo,
		gojq.OpMod: money.Decimal.Rem,
	}
	// comparisons gives each operator's answer for less, equal and greater.
	comparisons = map[gojq.Operator][3]bool{
		gojq.OpEq: {false, true, false}, gojq.OpNe: {true, false, true},
		gojq.OpLt: {true, false, false}, gojq.OpLe: {true, true, false},
		gojq.OpGt: {false, false, true}, gojq.OpGe: {false, true, true},
	}
	updates = map[gojq.Operator]gojq.Operator{
		gojq.OpUpdateAdd: gojq.OpAdd, gojq.OpUpdateSub: gojq.OpSub, gojq.OpUpdateMul: gojq.OpMul,
		gojq.OpUpdateDiv: gojq.OpDiv, gojq.OpUpdateMod: gojq.OpMod,
	}
	roundings = map[string]func(money.Decimal) money.Decimal{
		"floor": money.Decimal.Floor,
		"ceil":  money.Decimal.Ceil,
		"round": func(d money.Decimal) money.Decimal { return d.Round(0) },
	}
	floatFunctions = strings.Fields(`sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh nearbyint rint trunc
		significand fabs sqrt cbrt exp exp10 exp2 expm1 frexp modf log log10 log1p log2 logb gamma tgamma lgamma erf erfc
		j0 j1 y0 y1 atan2 copysign drem fdim fmax fmin fmod hypot jn nextafter nexttoward remainder ldexp scalb scalbln
		yn pow fma infinite nan _add _subtract _multiply _divide _modulo _range`)
	environmentFunctions = strings.Fields(`now env $ENV input inputs halt halt_error localtime strflocaltime`)
)

func wrapInfallible(operation func(a, b money.Decimal) money.Decimal) func(a, b money.Decimal) (money.Decimal, error) {
	return func(a, b money.Decimal) (money.Decimal, error) { return operation(a, b), nil }
}

// makeExact rewrites a tree so that it never reaches gojq's own arithmetic, which uses floats.
func (l *Library) makeExact(tree any) (err error) {
	var local []*gojq.FuncDef
	walk(tree, func(def *gojq.FuncDef) { local = append(local, def) })
	check := func(call *gojq.Func) {
		switch {
		case l.findDefinition(call) != nil, slices.ContainsFunc(local, func(def *gojq.FuncDef) bool { return definesFunction(def, call) }):
		case slices.Contains(floatFunctions, call.Name):
			err = fmt.Errorf("%s works in floating point; use + - * /, round or fixed(n), which are exact", call.Name)
		case slices.Contains(environmentFunctions, call.Name):
			err = fmt.Errorf("%s is not available; read .call.time, .call.date or .org.vars", call.Name)
		}
	}
	walk(tree, check)
	walk(tree, func(field *gojq.ObjectKeyVal) {
		if strings.HasPrefix(field.Key, "$") {
			check(&gojq.Func{Name: field.Key})
		}
	})
	walk(tree, func(term *gojq.Term) {
		if term.Type != gojq.TermTypeNumber || !strings.ContainsAny(term.Number, ".eE") {
			return
		}
		parts := literal.FindStringSubmatch(term.Number)
		number, violation := money.Parse(cmp.Or(parts[1], "0") + parts[2] + parts[3])
		if violation != nil {
			err = fmt.Errorf("%s has %w", term.Number, violation)
		}
		text := &gojq.Term{Type: gojq.TermTypeString, Str: &gojq.String{Str: number.String()}}
		term.Type, term.Func = gojq.TermTypeFunc, newCallQuery("_literal", &gojq.Query{Term: text}).Term.Func
	})
	walk(tree, rewriteOperator)
	return err
}

func rewriteOperator(query *gojq.Query) {
	_, compares := comparisons[query.Op]
	if operator, ok := updates[query.Op]; ok {
		// a += b is b as $x | a |= . + $x
		identity := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeIdentity}}
		update := &gojq.Query{Left: query.Left, Op: gojq.OpModify, Right: newCallQuery(getOperatorName(operator), identity, newCallQuery("$__operand"))}
		boundAssignment(update)
		query.Left, query.Op, query.Patterns, query.Right = query.Right, gojq.OpPipe, []*gojq.Pattern{{Name: "$__operand"}}, update
	} else if query.Op == gojq.OpAssign || query.Op == gojq.OpModify || query.Op == gojq.OpUpdateAlt {
		boundAssignment(query)
	} else if compares || arithmetic[query.Op] != nil {
		*query = gojq.Query{FuncDefs: query.FuncDefs, Term: newCallQuery(getOperatorName(query.Op), query.Left, query.Right).Term}
	}
}

func newCallQuery(name string, arguments ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: arguments}}}
}

func getOperatorName(operator gojq.Operator) string { return "_exact" + operator.String() }

func newExactFunctions() []gojq.CompilerOption {
	plainAdd := compileBuiltin("add")
	options := []gojq.CompilerOption{
		newFunction("_literal", 1, func(_ any, args []any) (any, error) { return json.Number(jsonvalue.Text(args[0])), nil }),
		newFunction("_exact_add", 0, func(input any, _ []any) (any, error) { return sumValues(input, plainAdd) }),
		newFunction("_exact_groups", 1, groupValues),
		newFunction("_settable", 1, checkAssignmentPath),
	}
	for operator, operation := range arithmetic {
		plain := compileBuiltin(".[0] " + operator.String() + " .[1]")
		options = append(options, newFunction(getOperatorName(operator), 2, func(_ any, args []any) (any, error) {
			if isNumber(args[0]) && isNumber(args[1]) {
				return calculate(operation, args[0], args[1])
			}
			values, leftIsArray := args[0].([]any)
			if excluded, ok := args[1].([]any); ok && leftIsArray && operator == gojq.OpSub {
				return subtractValues(values, excluded)
			}
			left, leftIsString := args[0].(string)
			if _, rightIsString := args[1].(string); len(left) > maxJoinedBytes || operator == gojq.OpMul && (leftIsString || rightIsString) {
				return nil, errors.New("text cannot be repeated or grow that long; use decimal to make it a number")
			}
			return plain([]any{args[0], args[1]})
		}))
	}
	for operator, results := range comparisons {
		options = append(options, newFunction(getOperatorName(operator), 2, func(_ any, args []any) (any, error) {
			var c comparer
			order := c.compare(args[0], args[1])
			return results[order+1], c.err
		}))
	}
	for name, rounding := range roundings {
		options = append(options, newFunction("_exact_"+name, 0, func(input any, _ []any) (any, error) {
			number, err := toDecimal(input)
			return rounding(number).Number(), err
		}))
	}
	return options
}

// compileBuiltin runs an expression with gojq's own meaning, for operands that are not numbers.
func compileBuiltin(text string) func(any) (any, error) {
	compile := sync.OnceValues(func() (*gojq.Code, error) {
		tree, err := gojq.Parse(text)
		if err != nil {
			return nil, err
		}
		return gojq.Compile(tree)
	})
	return func(input any) (any, error) {
		code, err := compile()
		if err != nil {
			return nil, err
		}
		value, _ := code.Run(input).Next()
		return value, nil // an error is a value here, and gojq takes it as one
	}
}

func newFunction(name string, arity int, body func(input any, args []any) (any, error)) gojq.CompilerOption {
	return gojq.WithFunction(name, arity, arity, func(input any, args []any) any {
		value, err := body(input, args)
		if err != nil {
			return safeError{err}
		}
		return value
	})
}

func isNumber(value any) bool {
	switch value.(type) {
	case json.Number, int, float64, *big.Int:
		return true
	}
	return false
}

func toDecimal(value any) (money.Decimal, error) {
	if whole, ok := value.(int); ok {
		return money.FromInt(int64(whole)), nil
	}
	return money.ParseComputed(jsonvalue.Text(value))
}

func calculate(operation func(a, b money.Decimal) (money.Decimal, error), left, right any) (any, error) {
	a, errA := toDecimal(left)
	b, errB := toDecimal(right)
	if err := errors.Join(errA, errB); err != nil {
		return nil, err
	}
	result, err := operation(a, b)
	return result.Number(), err
}

func sumValues(input any, plain func(any) (any, error)) (total any, err error) {
	values, _ := input.([]any)
	if object, ok := input.(map[string]any); ok {
		for _, value := range object {
			values = append(values, value)
		}
	}
	if !slices.ContainsFunc(values, isNumber) {
		return plain(input)
	}
	total = 0
	for _, value := range values {
		if value == nil {
			continue
		}
		if !isNumber(value) {
			return nil, errors.New("cannot add a number and a " + gojq.TypeOf(value))
		}
		if total, err = calculate(arithmetic[gojq.OpAdd], total, value); err != nil {
			return nil, err
		}
	}
	return total, nil
}
