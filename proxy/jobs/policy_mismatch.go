package jobs

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
)

const (
	actionPolicyMismatch = "replicas.policy_mismatch"
	// policyMismatchGrace covers a reload of the same files on every replica. A bundle's polling interval is added to it.
	policyMismatchGrace = 10 * time.Second
)

// policyComparison is the state of comparePolicyRevisions. Other goroutines may read only mismatch.
type policyComparison struct {
	differingSince time.Time // zero while all replicas agree
	audited        string    // the mismatch that this replica last recorded
	mismatch       atomic.Pointer[string]
}

// DescribePolicyMismatch lists the replicas' policy revisions, if they have differed for longer than a reload takes. Otherwise it is empty.
func (r *Runner) DescribePolicyMismatch() string {
	if description := r.policies.mismatch.Load(); description != nil {
		return *description
	}
	return ""
}

// comparePolicyRevisions publishes this replica's policy revision, and compares it with those of the other live replicas.
func (r *Runner) comparePolicyRevisions(context.Context) error {
	active, state := r.pipeline.GetSnapshot(), &r.policies
	published, replicas, err := r.pipeline.Ledger.ListPolicies()
	if err != nil {
		return err
	}
	if published.Revision != active.Policy.Revision {
		host, _ := os.Hostname() // only a hint for the operator
		return r.pipeline.Ledger.PublishPolicy(ledger.ReplicaPolicy{Host: host, Revision: active.Policy.Revision})
	}
	if !slices.ContainsFunc(replicas, func(other ledger.ReplicaPolicy) bool { return other.Revision != published.Revision }) {
		state.differingSince, state.audited = time.Time{}, ""
		if state.mismatch.Swap(nil) != nil {
			r.pipeline.Telemetry.Log.Info("all replicas enforce the same policy revision again")
		}
		return nil
	}
	if state.differingSince.IsZero() {
		state.differingSince = time.Now()
	}
	grace := policyMismatchGrace
	if active.Config.Bundle != nil {
		grace += active.Config.Bundle.Interval
	}
	if time.Since(state.differingSince) < grace {
		return nil
	}
	return r.reportPolicyMismatch(replicas)
}

// reportPolicyMismatch logs each new mismatch on every replica, and audits it on the leader.
func (r *Runner) reportPolicyMismatch(replicas []ledger.ReplicaPolicy) error {
	var parts []string
	for _, replica := range replicas {
		parts = append(parts, replica.Revision+" on "+replica.Host)
	}
	description := strings.Join(slices.Compact(parts), ", ")
	if description != r.DescribePolicyMismatch() {
		r.policies.mismatch.Store(&description)
		r.pipeline.Telemetry.Log.Error("replicas enforce different policy revisions", zap.String("revisions", description))
	}
	if description == r.policies.audited || !r.isLeader() {
		return nil
	}
	err := r.pipeline.Ledger.Record(audit.Record{Time: time.Now(), Kind: audit.Alert, Action: actionPolicyMismatch, Change: map[string]string{"revisions": description}})
	if err == nil {
		r.policies.audited = description
	}
	return err
}
