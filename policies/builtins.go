package policies

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"

	"github.com/countersign-mcp/countersign/internal/money"
)

const maxRange = 100_000

type yield = func(*ast.Term) error

// getCapabilities leaves out what reads the network, the clock or chance, so that an input has one decision.
// The first use also replaces the built-ins that fail open; OPA keeps those in one table for the process.
var getCapabilities = sync.OnceValue(func() *ast.Capabilities {
	replaceArithmetic()
	for _, comparison := range []*ast.Builtin{ast.LessThan, ast.LessThanEq, ast.GreaterThan, ast.GreaterThanEq} {
		addOperandCheck(comparison, checkSameType)
	}
	addOperandCheck(ast.NumbersRange, checkRangeSize)
	addOperandCheck(ast.NumbersRangeStep, checkRangeSize)
	topdown.RegisterBuiltinFunc(ast.Sprintf.Name, exactSprintf)

	allowed := ast.CapabilitiesForThisVersion()
	allowed.AllowNet = []string{}
	allowed.Builtins = slices.DeleteFunc(slices.Clone(allowed.Builtins), isRemoved)
	return allowed
})

// GetCapabilities lists the built-ins that a policy may use, as JSON for opa and Regal.
func GetCapabilities() any { return getCapabilities() }

func isRemoved(builtin *ast.Builtin) bool {
	// A certificate is verified against the clock.
	return builtin.Nondeterministic || strings.HasPrefix(builtin.Name, "crypto.x509.parse_and_verify")
}

// addOperandCheck checks a built-in's operands before it runs.
func addOperandCheck(builtin *ast.Builtin, check func(operands []*ast.Term) error) {
	original := topdown.GetBuiltin(builtin.Name)
	topdown.RegisterBuiltinFunc(builtin.Name, func(ctx topdown.BuiltinContext, operands []*ast.Term, next yield) error {
		if err := check(operands); err != nil {
			return err
		}
		return original(ctx, operands, next)
	})
}

// checkSameType refuses what plain Rego answers by the order of types, such as null <= 5.
func checkSameType(operands []*ast.Term) error {
	if left, right := ast.ValueName(operands[0].Value), ast.ValueName(operands[1].Value); left != right {
		return builtinError(fmt.Sprintf("cannot compare %s with %s", left, right))
	}
	return nil
}

func checkRangeSize(operands []*ast.Term) error {
	bounds, err := parseDecimals(operands[:2])
	if err == nil && bounds[0].Sub(bounds[1]).Abs().Cmp(money.FromInt(maxRange)) > 0 {
		return builtinError(fmt.Sprintf("a range spans at most %d", maxRange))
	}
	return err
}

// builtinError is a built-in's error that quotes no data, so that the log may hold it.
type builtinError string

func (m builtinError) Error() string { return string(m) }

func replaceArithmetic() {
	type number = money.Decimal
	exact := func(operation func(x, y number) number) func([]number) (number, error) {
		return func(n []number) (number, error) { return operation(n[0], n[1]), nil }
	}
	registerArithmetic(ast.Plus, exact(number.Add))
	registerArithmetic(ast.Minus, exact(number.Sub))
	registerArithmetic(ast.Multiply, exact(number.Mul))
	registerArithmetic(ast.Divide, func(n []number) (number, error) { return n[0].Quo(n[1]) })
	registerArithmetic(ast.Rem, func(n []number) (number, error) { return n[0].Rem(n[1]) })
	registerArithmetic(ast.Abs, func(n []number) (number, error) { return n[0].Abs(), nil })
	registerArithmetic(ast.Round, func(n []number) (number, error) { return n[0].Round(0), nil })
	registerArithmetic(ast.Ceil, func(n []number) (number, error) { return n[0].Ceil(), nil })
	registerArithmetic(ast.Floor, func(n []number) (number, error) { return n[0].Floor(), nil })
	registerFold(ast.Sum, 0, number.Add)
	registerFold(ast.Product, 1, number.Mul)
}

func registerArithmetic(builtin *ast.Builtin, operation func([]money.Decimal) (money.Decimal, error)) {
	original, arity := topdown.GetBuiltin(builtin.Name), builtin.Decl.Arity()
	topdown.RegisterBuiltinFunc(builtin.Name, func(ctx topdown.BuiltinContext, operands []*ast.Term, next yield) error {
		if _, isSet := operands[0].Value.(ast.Set); isSet {
			return original(ctx, operands, next) // minus is also the difference of sets
		}
		numbers, err := parseDecimals(operands[:arity])
		if err != nil {
			return err
		}
		result, err := operation(numbers)
		if err != nil {
			return builtinError(err.Error())
		}
		return next(newNumberTerm(result))
	})
}

func registerFold(builtin *ast.Builtin, start int64, operation func(x, y money.Decimal) money.Decimal) {
	topdown.RegisterBuiltinFunc(builtin.Name, func(_ topdown.BuiltinContext, operands []*ast.Term, next yield) error {
		collection, ok := operands[0].Value.(interface{ Foreach(func(*ast.Term)) })
		if !ok {
			return builtinError("needs an array or a set")
		}
		var elements []*ast.Term
		collection.Foreach(func(element *ast.Term) { elements = append(elements, element) })
		numbers, err := parseDecimals(elements)
		result := money.FromInt(start)
		for i := 0; err == nil && i < len(numbers); i++ {
			result, err = money.ParseComputed(operation(result, numbers[i]).String()) // bounds the digits
		}
		if err != nil {
			return err
		}
		return next(newNumberTerm(result))
	})
}

func parseDecimals(terms []*ast.Term) ([]money.Decimal, error) {
	numbers := make([]money.Decimal, len(terms))
	for i, term := range terms {
		number, ok := term.Value.(ast.Number)
		if !ok {
			return nil, builtinError("needs a number, and got " + ast.ValueName(term.Value))
		}
		var err error
		if numbers[i], err = money.ParseComputed(string(number)); err != nil {
			return nil, builtinError(err.Error())
		}
	}
	return numbers, nil
}

// newNumberTerm drops the places of a whole result, since built-ins that take an integer refuse 2.0.
func newNumberTerm(number money.Decimal) *ast.Term {
	if number.IsInteger() {
		number = number.Reduced()
	}
	return ast.NumberTerm(number.Number())
}

// exactSprintf keeps amounts in messages and budget names from passing through a float.
func exactSprintf(_ topdown.BuiltinContext, operands []*ast.Term, next yield) error {
	format, errFormat := builtins.StringOperand(operands[0].Value, 1)
	array, errArray := builtins.ArrayOperand(operands[1].Value, 2)
	if err := errors.Join(errFormat, errArray); err != nil {
		return err
	}
	values := make([]any, array.Len())
	for i := range values {
		switch value := array.Elem(i).Value.(type) {
		case ast.String:
			values[i] = string(value)
		case ast.Number:
			number, err := money.ParseComputed(string(value))
			if err != nil {
				return builtinError(err.Error())
			}
			values[i] = decimalFormatter{number}
		default:
			values[i] = value.String()
		}
	}
	return next(ast.StringTerm(fmt.Sprintf(string(format), values...)))
}

type decimalFormatter struct{ money.Decimal }

// Format gives equal numbers one spelling under %v, so that 5.0 and 5.00 name one budget.
func (p decimalFormatter) Format(out fmt.State, verb rune) {
	text := p.Reduced().String()
	if verb == 'f' {
		precision, isSet := out.Precision()
		if !isSet {
			precision = 6
		}
		text = p.Round(uint8(min(precision, money.MaxDigits))).String()
	} else if whole, ok := new(big.Int).SetString(text, 10); ok {
		whole.Format(out, verb)
		return
	}
	width, _ := out.Width()
	fmt.Fprintf(out, "%*s", width, text)
}
