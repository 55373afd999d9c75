package policies

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"
)

const evalTimeout = time.Second

// ErrEvalTimeout reports an evaluation that met its deadline.
var ErrEvalTimeout = fmt.Errorf("the policy ran for more than %s", evalTimeout)

// runQuery goes straight to OPA's evaluator. The rego package around it would spend much of a decision on options and results.
func (c *compiledRules) runQuery(body ast.Body, input *ast.Term, cancel topdown.Cancel, tracer topdown.QueryTracer, onResult func(topdown.QueryResult) error) error {
	return topdown.NewQuery(body).WithCompiler(c.compiler).WithStore(c.store).WithTransaction(c.readTransaction).WithInput(input).
		WithCancel(cancel).WithMetrics(metrics.NoOp()).WithStrictBuiltinErrors(true).WithQueryTracer(tracer).Iter(context.Background(), onResult)
}

func startEvalTimer() (cancel topdown.Cancel, stop func() bool) {
	cancel = topdown.NewCancel()
	return cancel, time.AfterFunc(evalTimeout, cancel.Cancel).Stop
}

// evaluateOnce runs a body that holds in one way. Its error quotes no data.
func (c *compiledRules) evaluateOnce(body ast.Body, tracer topdown.QueryTracer, input [][2]*ast.Term) (values topdown.QueryResult, _ error) {
	cancel, stop := startEvalTimer()
	defer stop()
	if err := c.runQuery(body, ast.ObjectTerm(input...), cancel, tracer, func(result topdown.QueryResult) error {
		values = result
		return nil
	}); err != nil {
		return nil, sanitizeError(err)
	}
	if values == nil {
		return nil, errors.New("the policy has no answer")
	}
	return values, nil
}

// query asks for several sets at once.
type query struct {
	rules *compiledRules
	body  ast.Body
	sets  []ast.Var
}

func buildRulePaths(pkg string, rules ...string) (paths []string) {
	for _, rule := range rules {
		paths = append(paths, "data."+pkg+"."+rule)
	}
	return paths
}

func (c *compiledRules) prepareQuery(paths []string) query {
	q := query{rules: c}
	for i, path := range paths {
		q.sets = append(q.sets, ast.Var("set"+strconv.Itoa(i)))
		if ref := ast.MustParseRef(path); c.compiler.GetRulesExact(ref) != nil {
			q.body.Append(ast.Equality.Expr(ast.NewTerm(ref), ast.NewTerm(q.sets[i])))
		}
	}
	if q.body == nil { // an app need not have any of these rules
		q.body.Append(ast.NewExpr(ast.BooleanTerm(true)))
	}
	return q
}

// evaluate returns the elements of each of the query's sets.
func (q *query) evaluate(tracer topdown.QueryTracer, input ...[2]*ast.Term) ([][]any, error) {
	values, err := q.rules.evaluateOnce(q.body, tracer, input)
	elements := make([][]any, len(q.sets))
	for i := 0; i < len(q.sets) && err == nil; i++ {
		if set := values[q.sets[i]]; set != nil {
			elements[i], err = convertTermsToJSON(set.Value.(ast.Set).Slice())
		}
	}
	return elements, err
}

func convertTermsToJSON(terms []*ast.Term) (elements []any, _ error) {
	for _, term := range terms {
		element, err := ast.JSON(term.Value)
		if err != nil {
			return nil, sanitizeError(err)
		}
		elements = append(elements, element)
	}
	return elements, nil
}

// sanitizeError keeps an error's place and kind. A built-in's own words may quote a masked value.
func sanitizeError(err error) error {
	evalErr, ok := errors.AsType[*topdown.Error](err)
	if !ok {
		return errors.New("the policy could not be evaluated")
	}
	if evalErr.Code == topdown.CancelErr {
		return ErrEvalTimeout
	}
	message := "a rule has two different values; make its conditions exclude each other"
	if evalErr.Code != topdown.ConflictErr {
		builtin, _, _ := strings.Cut(evalErr.Message, ":")
		message = builtin + " cannot take this value"
		if builtinErr, ok := errors.AsType[builtinError](err); ok {
			message = builtin + ": " + builtinErr.Error()
		}
	}
	if evalErr.Location == nil {
		return errors.New(message)
	}
	return fmt.Errorf("%s:%d: %s", evalErr.Location.File, evalErr.Location.Row, message)
}
