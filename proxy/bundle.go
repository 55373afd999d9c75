package proxy

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/snapshot"
)

// pollBundle fetches the bundle when that is due. It fetches without r.mutex, so that a slow origin delays no other reload.
func (r *reloader) pollBundle(ctx context.Context) error {
	watcher := &r.watcher
	r.mutex.Lock()
	settings, previous, fetchedAt := watcher.config.Bundle, watcher.bundle, watcher.bundleFetchedAt
	r.mutex.Unlock()
	if settings == nil || time.Since(fetchedAt) < settings.Interval {
		return nil
	}
	next := snapshot.Fetch(ctx, settings.BundleOrigin, previous)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if ctx.Err() != nil || watcher.bundleFetchedAt != fetchedAt { // a reload has fetched it meanwhile
		return nil
	}
	watcher.bundle, watcher.bundleFetchedAt = next, time.Now()
	switch {
	case next.Err != nil && previous.Err != nil: // audited when the outage began
		r.telemetry.Log.Warn("the last good bundle is still in force", zap.Error(next.Err))
	case next.Err == nil && previous.Err == nil && bytes.Equal(next.Archive, previous.Archive):
	case watcher.hasChangedSinceLoad(): // a reload reads the other files too, so it waits until they are stable
		r.needsRetry = true
	default:
		r.reload(actionBundleReload, keepAllSources)
	}
	return nil
}

// checkBundleVersion rejects a bundle that is older than one that any replica has activated.
// The bundle that this replica already serves passes, so that a lagging origin blocks no other reload.
func (r *reloader) checkBundleVersion(version policies.BundleVersion) error {
	if active := r.active.Load(); active != nil && active.BundleVersion != nil && *active.BundleVersion == version {
		return nil
	}
	stored, err := r.ledger.ListBundles(version.Signer)
	if err != nil {
		r.needsRetry = true
		return fmt.Errorf("reading the bundle history: %w", err)
	}
	var history []policies.BundleVersion
	for _, bundle := range stored {
		history = append(history, policies.BundleVersion(bundle))
	}
	return version.CheckNotOlder(history)
}

// saveBundle records the bundle of next in the ledger's history, and keeps a copy in data_dir.
func (r *reloader) saveBundle(next *snapshot.Snapshot) error {
	if next.BundleVersion == nil {
		return nil
	}
	if err := r.ledger.SaveBundle(ledger.Bundle(*next.BundleVersion)); err != nil {
		r.needsRetry = true
		return err
	}
	return next.CacheBundle()
}

// recheckFirstBundle repeats the first load with the rollback check. That check needs the ledger, which the first
// load's configuration locates.
func (r *reloader) recheckFirstBundle(first *snapshot.Snapshot) (*snapshot.Snapshot, error) {
	// The ledger lacks the bundle in data_dir after a restore or an upgrade.
	if cached := first.ReadCachedBundleVersion(); cached != nil && r.checkBundleVersion(*cached) == nil {
		if err := r.ledger.SaveBundle(ledger.Bundle(*cached)); err != nil {
			return nil, err
		}
	}
	checked, err := r.watcher.load(first.Config.Path)
	if err != nil {
		return nil, err
	}
	return checked, r.saveBundle(checked)
}

// recordBundleFallback audits that active has the last good bundle instead of the fetched one, if it has.
func (r *reloader) recordBundleFallback(active *snapshot.Snapshot) error {
	if active.BundleErr == nil {
		return nil
	}
	r.telemetry.Log.Error("the bundle was not reloaded; the last good one stays in force", zap.Error(active.BundleErr))
	return r.recordReload(actionBundleReload, "failed", active)
}
