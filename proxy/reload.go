package proxy

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/monitor"
	"github.com/countersign-mcp/countersign/snapshot"
)

// The audit actions of a reload, by its trigger.
const (
	actionFilesReload  = "files.reload"
	actionBundleReload = "bundle.reload"
)

// reloadMode says whether a reload may remove a policy or data file. A missing file fails open,
// and a checkout or an editor removes files briefly, so only an operator's request may.
type reloadMode int

const (
	keepAllSources reloadMode = iota
	allowDroppedSources
)

// reloader holds the active configuration snapshot, and replaces it atomically.
type reloader struct {
	telemetry     *monitor.Telemetry
	ledger        *ledger.Ledger
	active        atomic.Pointer[snapshot.Snapshot]
	pendingReason atomic.Pointer[string] // nil if the last reload succeeded

	mutex      sync.Mutex // guards the fields below
	watcher    configWatcher
	needsRetry bool // the last reload must be repeated even if no file changes
}

// activateFirst activates the snapshot that was loaded before store was open.
func (r *reloader) activateFirst(store *ledger.Ledger, first *snapshot.Snapshot) (err error) {
	r.ledger, r.watcher.checkBundle = store, r.checkBundleVersion
	if first.BundleVersion != nil {
		if first, err = r.recheckFirstBundle(first); err != nil {
			return err
		}
	}
	r.activate(first)
	return nil
}

func (r *reloader) activate(next *snapshot.Snapshot) {
	next.SetTokenStores(r.newTokenStore)
	r.active.Store(next)
}

func (r *reloader) newTokenStore(erp string) adapters.TokenStore {
	return func(ctx context.Context, person, chainID string, renew func(string) (string, error)) error {
		return identity.RenewERPToken(ctx, r.ledger, ledger.TokenChain{Person: person, ERP: erp, ID: chainID}, renew)
	}
}

// recordStart audits a start that can no longer fail, and saves its policy revision.
func (r *reloader) recordStart() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	active := r.active.Load()
	return errors.Join(r.recordReload(actionStart, "done", active), r.recordBundleFallback(active))
}

// reloadIfChanged reloads once the files are stable, so that it reads no half-written set.
func (r *reloader) reloadIfChanged(context.Context) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	watcher := &r.watcher
	if watcher.pollStable() && (watcher.polledFingerprint != watcher.loadedFingerprint || r.needsRetry) {
		r.reload(actionFilesReload, keepAllSources)
		watcher.changedAt = time.Now() // delays a retry
	}
	return nil
}

func (r *reloader) reloadOnRequest() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.watcher.bundleFetchedAt = time.Time{}
	r.reload(actionFilesReload, allowDroppedSources)
}

func (r *reloader) describePending() string {
	if reason := r.pendingReason.Load(); reason != nil {
		return *reason
	}
	return ""
}

// reload requires r.mutex. action names the trigger in the audit log.
func (r *reloader) reload(action string, mode reloadMode) {
	current, previousFingerprint := r.active.Load(), r.watcher.loadedFingerprint
	r.needsRetry = false
	next, err := r.watcher.load(current.Config.Path)
	if err != nil {
		next = nil
	}
	var dropped []string
	if mode == keepAllSources {
		if r.watcher.hasChangedSinceLoad() {
			r.needsRetry = true
			return
		}
		dropped = current.ListDroppedSources(next)
	}
	switch {
	case err != nil || dropped != nil:
	case next.BundleErr != nil && action == actionBundleReload && previousFingerprint == r.watcher.loadedFingerprint:
		err = next.BundleErr // nothing else has changed
	default:
		err = r.saveBundle(next)
	}
	if err != nil || dropped != nil {
		r.rejectReload(action, dropped, err)
		return
	}
	if err := errors.Join(r.recordReload(action, "done", next), r.recordBundleFallback(next)); err != nil {
		r.telemetry.LogLedgerFailure(err)
		r.needsRetry = true
		return
	}
	r.pendingReason.Store(nil)
	next.InheritState(current)
	r.activate(next)
	warnOfRestartOnlyChanges(r.telemetry.Log, current.Config, next.Config)
	r.telemetry.Log.Info("reloaded", zap.String("policy_revision", next.Policy.Revision))
}

// rejectReload keeps the active snapshot. dropped names the policy sources that the reload would have removed.
func (r *reloader) rejectReload(action string, dropped []string, cause error) {
	outcome := "pending"
	reason := "The last reload failed, so the earlier configuration and policy still apply. The server's log says why."
	if dropped != nil {
		reason = fmt.Sprintf("A reload is pending: it would drop %s from the policy, so the earlier configuration and policy still apply. "+
			"Put back what is missing, or confirm with SIGHUP or a restart.", strings.Join(dropped, ", "))
	}
	r.pendingReason.Store(&reason)
	if cause != nil {
		outcome = "failed"
	}
	if err := r.recordReload(action, outcome, r.active.Load()); err != nil {
		r.telemetry.LogLedgerFailure(err)
	}
	if dropped != nil {
		r.telemetry.Log.Error("a reload is pending, since it would drop policy files; restore them, or confirm with SIGHUP or a restart", zap.Strings("dropped", dropped))
	}
	if cause != nil {
		r.telemetry.Log.Error("the files were not reloaded; the last good set stays in force", zap.Error(cause))
	}
}

// recordReload audits a start or a reload, and saves the policy revision that is active after it.
func (r *reloader) recordReload(action, outcome string, active *snapshot.Snapshot) error {
	if active.ShadowErr != nil {
		r.telemetry.Log.Error("the shadow policy has faults, so no differences are recorded", zap.Error(active.ShadowErr))
	}
	record := audit.Record{Time: time.Now(), Kind: audit.Reload, Action: action, Outcome: outcome, Policy: active.Policy.Revision}
	return r.ledger.SavePolicyRevision(record, active.Policy.Archive())
}

func warnOfRestartOnlyChanges(log *zap.Logger, previous, next *config.Config) {
	if next.Listen != previous.Listen || next.DataDir != previous.DataDir || next.Database != previous.Database || next.Redis != previous.Redis {
		log.Warn("a change of listen, data_dir, database or redis takes a restart")
	}
	if next.Metrics != previous.Metrics || next.Capacity != previous.Capacity || !reflect.DeepEqual(next.Traces, previous.Traces) ||
		(next.TLS.CertFile == "") != (previous.TLS.CertFile == "") {
		log.Warn("a change of metrics, traces or capacity takes a restart, and so does turning tls on or off")
	}
}
