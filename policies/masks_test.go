package policies

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

func TestMasksMatchAtAnyDepth(t *testing.T) {
	const result = `{"IBAN":1,"bank":{"iban":2,"name":"b"},"iban_ok":true,"lines":[[{"bank":{"name":3},"name":"l"}]],"name":"n","party.iban":4}`
	original := parseObject(result)
	masked, removed := Masks{"bank.name", "iban"}.Apply(original)
	if actual := jsonvalue.Text(masked); actual != `{"bank":{},"iban_ok":true,"lines":[[{"bank":{},"name":"l"}]],"name":"n"}` {
		t.Errorf("got %s", actual)
	}
	if jsonvalue.Text(original) != result || strings.Join(removed, " ") != "IBAN iban name party.iban" {
		t.Errorf("removed %v, and left the original as %v", removed, original)
	}
}

func TestAMaskRemovesExactlyItsPaths(t *testing.T) {
	name := rapid.SampledFrom([]string{"a", "b", "A", "ab"})
	var tree func(depth int) *rapid.Generator[any]
	tree = func(depth int) *rapid.Generator[any] {
		if depth == 0 {
			return rapid.Just[any]("leaf")
		}
		return rapid.OneOf(tree(0), rapid.MapOfN(name, tree(depth-1), 1, 3).AsAny(), rapid.SliceOfN(tree(depth-1), 1, 2).AsAny())
	}
	rapid.Check(t, func(t *rapid.T) {
		result := rapid.MapOfN(name, tree(3), 1, 3).Draw(t, "result")
		mask := strings.ToLower(strings.Join(rapid.SliceOfN(name, 1, 2).Draw(t, "mask"), "."))
		count := func(root any) (open, hidden int) {
			jsonvalue.Walk(root, func(path []string, _ any) {
				if strings.Contains(strings.ToLower("."+strings.Join(path, ".")+"."), "."+mask+".") {
					hidden++
				} else {
					open++
				}
			})
			return open, hidden
		}
		masked, _ := Masks{mask}.Apply(result)
		before, _ := count(result)
		if after, leaked := count(masked); leaked > 0 || after != before {
			t.Fatalf("%d leaked, and %d of %d others stayed", leaked, after, before)
		}
	})
}

func TestRedactMessageRemovesMaskedValues(t *testing.T) {
	facts := parseObject(`{"iban":"XX00 EXAMPLE 01","bank":{"branch":{"code":"7"}},"total":1250.50,"state":"posted"}`)
	actual := Masks{"bank", "iban", "total"}.RedactMessage("xx00example01 (XX00 EXAMPLE 01) at 7 of 17 is posted: 1250.5, 1250.50", facts)
	if expected := "[masked] ([masked]) at [masked] of 17 is posted: [masked], [masked]"; actual != expected {
		t.Errorf("got %s", actual)
	}
}

func TestFindMaskedFilterArgumentDetectsSearchAndSort(t *testing.T) {
	search := &adapters.Tool{Effect: adapters.Read, Searches: map[string][]string{"query": {"name", "party.email"}}}
	for args, expected := range map[string]string{
		`{"iban":"XX1"}`: "iban", `{"filter":{"IBAN":"XX1"}}`: "filter", `{"sort":"-iban"}`: "sort", `{"orderBy":["name","iban desc"]}`: "orderBy",
		`{"iban_prefix":"XX"}`: "iban_prefix", `{"minSalary":1}`: "minSalary",
		`{"query":"a@"}`: "query", `{"sort":"name"}`: "", `{"note":"iban"}`: "", `{"id":"7"}`: "", `{"iban":null}`: "",
	} {
		if actual := (Masks{"email", "iban", "owner.id", "salary"}).FindMaskedFilterArgument(search, parseObject(args)); actual != expected {
			t.Errorf("%s: got %q, want %q", args, actual, expected)
		}
	}
	if actual := (Masks{"iban"}).FindMaskedFilterArgument(&adapters.Tool{Effect: adapters.Write}, parseObject(`{"iban":"XX1"}`)); actual != "" {
		t.Errorf("setting a masked field was taken for a search, by %s", actual)
	}
}

func TestFastPathFormatsMatchGeneralFormats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[0-2]{1,3}(\.[0-1]{0,4})?|[-019.eEa<"é ]{0,5}`), 100, 100).Draw(t, "texts") {
			if actual, expected := sortUnique(listValueFormats(text)), sortUnique(listGeneralFormats(text)); !slices.Equal(actual, expected) {
				t.Fatalf("%q: got %q, want %q", text, actual, expected)
			}
		}
	})
}
