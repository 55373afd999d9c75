package jq

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/itchyny/gojq"
)

// comparer orders values as jq does, but numbers by their digits. It keeps the first error.
type comparer struct{ err error }

func (c *comparer) compare(left, right any) int {
	switch left := left.(type) {
	case []any:
		if right, ok := right.([]any); ok {
			return slices.CompareFunc(left, right, c.compare)
		}
	case map[string]any:
		if right, ok := right.(map[string]any); ok {
			keys := slices.Sorted(maps.Keys(left))
			order := slices.Compare(keys, slices.Sorted(maps.Keys(right)))
			for i := 0; order == 0 && i < len(keys); i++ {
				order = c.compare(left[keys[i]], right[keys[i]])
			}
			return order
		}
	}
	if !isNumber(left) || !isNumber(right) {
		return gojq.Compare(left, right)
	}
	a, errA := toDecimal(left)
	b, errB := toDecimal(right)
	c.err = cmp.Or(c.err, errA, errB)
	return a.Cmp(b)
}

// groupValues sorts an array by the keys in its one argument, and gathers the elements whose keys are equal.
func groupValues(input any, args []any) (any, error) {
	values, ok := input.([]any)
	keys, _ := args[0].([]any)
	if !ok || len(keys) != len(values) {
		return nil, errors.New("only an array can be sorted")
	}
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	var c comparer
	slices.SortStableFunc(order, func(a, b int) int { return c.compare(keys[a], keys[b]) })
	allValues, group := []any{}, []any{}
	for n, i := range order {
		group = append(group, values[i])
		if n+1 == len(order) || c.compare(keys[i], keys[order[n+1]]) != 0 {
			allValues, group = append(allValues, group), nil
		}
	}
	return allValues, c.err
}

func subtractValues(values, excluded []any) (any, error) {
	var c comparer
	retained := slices.DeleteFunc(slices.Clone(values), func(value any) bool {
		return slices.ContainsFunc(excluded, func(other any) bool { return c.compare(value, other) == 0 })
	})
	return retained, c.err
}
