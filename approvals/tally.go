package approvals

import (
	"errors"
	"slices"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/snapshot"
)

// Signer is a person, with the permissions that they have in the request's organisation now.
type Signer struct {
	ledger.Person
	Permissions []string
	Masked      bool // their masks hide a value of the request, so they can meet none of its needs
	Involved    bool // one person may control both their account and the caller or the paying key

	holders []string // the people who may control their account, themselves included
}

// LoadSigner has no permissions for someone who is disabled, or is no member.
func LoadSigner(store *ledger.Ledger, files *snapshot.Snapshot, person ledger.Person, a ledger.Approval, request *Request) (Signer, error) {
	caller, err := identity.AsCaller(person).ForOrg(store, files.Config, a.Org)
	if err != nil || caller.Org == "" || !person.Disabled.IsZero() {
		return Signer{Person: person}, err
	}
	subject, err := files.Policy.NewSubject(caller)
	if err != nil {
		return Signer{Person: person}, err
	}
	return request.LoadInvolvement(store, a.Org, request.NewSigner(person, subject, files.Policy.Tools(a.Org)[a.Tool]))
}

// Meets reports whether a person may meet a need. Those behind the call can meet none but its own confirmation.
func (r *Request) Meets(signer Signer, requirement Requirement) bool {
	if signer.Masked || !haveCommonElement(requirement.Permissions(), signer.Permissions) {
		return false
	}
	if requirement.By == Self {
		return signer.ID == r.Requester
	}
	return signer.ID != r.Requester && signer.ID != r.PayersOwner && !signer.Involved
}

// Concerns reports whether a person may meet any of the needs.
func (r *Request) Concerns(signer Signer) bool {
	return slices.ContainsFunc(r.ListRequirements(), func(requirement Requirement) bool { return r.Meets(signer, requirement) })
}

// Authorizes reports whether signer's permissions would meet any of the needs, ignoring Masked and Involved.
func (r *Request) Authorizes(signer Signer) bool {
	signer.Masked, signer.Involved = false, false
	return r.Concerns(signer)
}

// QuorumStatus is a request's signatures, judged by their signers' present rights.
type QuorumStatus struct {
	request *Request
	signers []Signer
	Met     []*Signer // for each of the RequiredNeeds; nil while nobody meets it
}

// EvaluateQuorum tallies a request. vouched, if given, rechecks each signer with their provider.
func EvaluateQuorum(store *ledger.Ledger, files *snapshot.Snapshot, a ledger.Approval, request *Request, revalidated func(ledger.Person) (ledger.Person, error)) (QuorumStatus, error) {
	var signers []Signer
	for _, signature := range a.Signatures {
		person, err := store.GetUser(signature.Person)
		if err != nil {
			return QuorumStatus{}, err
		}
		if revalidated != nil {
			person, err = revalidated(person)
			if errors.Is(err, identity.ErrUnauthenticated) {
				continue
			} else if err != nil {
				return QuorumStatus{}, err
			}
		}
		signer, err := LoadSigner(store, files, person, a, request)
		if err != nil {
			return QuorumStatus{}, err
		}
		signers = append(signers, signer)
	}
	return request.computeQuorum(signers), nil
}

// computeQuorum gives each need a different person. One who could meet several moves aside for one who cannot.
func (r *Request) computeQuorum(signers []Signer) QuorumStatus {
	requirements := r.ListRequirements()
	t := QuorumStatus{r, signers, make([]*Signer, len(requirements))}
	var position func(signer *Signer, tried []bool) bool
	position = func(signer *Signer, tried []bool) bool {
		for i, requirement := range requirements {
			if tried[i] || !r.Meets(*signer, requirement) {
				continue
			}
			tried[i] = true
			if t.Met[i] == nil || position(t.Met[i], tried) {
				t.Met[i] = signer
				return true
			}
		}
		return false
	}
	for i := range signers {
		if !t.SharesHolderWith(signers[i]) {
			position(&signers[i], make([]bool, len(requirements)))
		}
	}
	return t
}

// Signers is those whose signatures count.
func (t QuorumStatus) Signers() (people []ledger.Person) {
	for _, signer := range t.Met {
		if signer != nil {
			people = append(people, signer.Person)
		}
	}
	return people
}

// IsComplete reports whether every need is met.
func (t QuorumStatus) IsComplete() bool { return len(t.Met) > 0 && !slices.Contains(t.Met, nil) }

// Awaits reports whether a person's signature would meet one more need.
func (t QuorumStatus) Awaits(signer Signer) bool {
	if slices.ContainsFunc(t.signers, func(signed Signer) bool { return signed.ID == signer.ID }) {
		return false
	}
	return len(t.request.computeQuorum(append(slices.Clone(t.signers), signer)).Signers()) > len(t.Signers())
}
