package approvals

import (
	"flag"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/ledger"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still set another
	m.Run()
}

// canBeMet tries every way of giving each need a different person.
func canBeMet(r *Request, requirements []Requirement, signers []Signer) bool {
	for i := 0; i < len(signers) && len(requirements) > 0; i++ {
		if r.Meets(signers[i], requirements[0]) && canBeMet(r, requirements[1:], slices.Delete(slices.Clone(signers), i, i+1)) {
			return true
		}
	}
	return len(requirements) == 0
}

func TestTallyIsCompleteExactlyWhenEachNeedCanHaveItsOwnPerson(t *testing.T) {
	permission := rapid.SampledFrom([]string{Self, "a", "b"})
	rapid.Check(t, func(t *rapid.T) {
		request := &Request{Requester: "0"}
		for _, by := range rapid.SliceOfN(permission, 1, 3).Draw(t, "needs") {
			request.Needs = append(request.Needs, Requirement{By: by})
		}
		var signers []Signer
		for i, held := range rapid.SliceOfN(rapid.SliceOfN(permission, 1, 3), 0, 5).Draw(t, "signers") {
			signers = append(signers, Signer{Person: ledger.Person{ID: strconv.Itoa(i)}, Permissions: held})
		}
		aggregate := request.computeQuorum(signers)
		if aggregate.IsComplete() != canBeMet(request, request.Needs, signers) {
			t.Fatalf("complete: %t", aggregate.IsComplete())
		}
		for i, signer := range aggregate.Met {
			if signer != nil && (signer.ID == "0") != (request.Needs[i].By == Self) {
				t.Fatalf("need %d is met by %s", i, signer.ID)
			}
		}
	})
}
