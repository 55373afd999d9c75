package approvals

import (
	"slices"

	"github.com/countersign-mcp/countersign/ledger"
)

// LoadInvolvement returns signer with Involved and its possible holders set from the ledger's present state, for a request of org.
func (r *Request) LoadInvolvement(store *ledger.Ledger, org string, signer Signer) (Signer, error) {
	requesters, err := store.ListPossibleHolders(org, []string{r.Requester, r.PayersOwner}, []string{r.Connection, r.Payer})
	if err != nil {
		return Signer{}, err
	}
	signer.holders, err = store.ListPossibleHolders(org, []string{signer.ID}, nil)
	signer.Involved = haveCommonElement(signer.holders, requesters)
	return signer, err
}

// SharesHolderWith reports whether one person may control both signer's account and that of another signer whose signature counts.
func (t QuorumStatus) SharesHolderWith(signer Signer) bool {
	return slices.ContainsFunc(t.Met, func(counted *Signer) bool {
		return counted != nil && counted.ID != signer.ID && haveCommonElement(counted.holders, signer.holders)
	})
}
