package proxy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/snapshot"
)

const (
	watchInterval = 125 * time.Millisecond
	// stablePeriod is how long the files must be unchanged before a watched reload reads them.
	stablePeriod = time.Second
)

// configWatcher loads the configuration, and detects changes to its files. It polls, which also works on mounted
// volumes and through symbolic links. It is not safe for concurrent use.
type configWatcher struct {
	config        *config.Config // the last that could be parsed; it names the other files
	includedFiles []string       // from which its values were read, at the last load

	loadedFingerprint string // at the last load, successful or not
	polledFingerprint string
	changedAt         time.Time // when polledFingerprint last changed

	bundle          snapshot.FetchResult
	bundleFetchedAt time.Time            // zero if the next load must fetch the bundle
	checkBundle     snapshot.BundleCheck // nil until the ledger is open
}

// Check loads a configuration with its adapters and policies, as a server would. Its error lists every problem.
func Check(configPath string) (summary string, err error) {
	loaded, err := (&configWatcher{}).load(configPath)
	if err != nil {
		return "", err
	}
	return loaded.Summary(), errors.Join(loaded.BundleErr, loaded.ShadowErr)
}

// load fingerprints each file before reading it, so that a concurrent change is detected.
func (w *configWatcher) load(path string) (*snapshot.Snapshot, error) {
	fingerprint := fingerprintFiles(path)
	w.includedFiles = config.ListIncludedFiles(path)
	fingerprint += fingerprintFiles(w.includedFiles...)
	settings, err := config.Load(path)
	if err == nil {
		w.config = settings
	}
	if w.config != nil {
		w.loadedFingerprint = fingerprint + fingerprintFiles(listReferencedFiles(w.config)...)
	}
	if err != nil {
		return nil, err
	}
	if settings.Bundle == nil {
		w.bundle, w.bundleFetchedAt = snapshot.FetchResult{}, time.Time{}
	} else if w.bundleFetchedAt.IsZero() || w.bundle.Origin != settings.Bundle.BundleOrigin {
		w.bundle = snapshot.Fetch(context.Background(), settings.Bundle.BundleOrigin, w.bundle)
		w.bundleFetchedAt = time.Now()
	}
	return snapshot.Load(settings, w.bundle, w.checkBundle)
}

// pollStable polls the files, and reports whether they have been unchanged for stablePeriod.
func (w *configWatcher) pollStable() bool {
	if fingerprint := w.computeFingerprint(); fingerprint != w.polledFingerprint {
		w.polledFingerprint, w.changedAt = fingerprint, time.Now()
	}
	return time.Since(w.changedAt) >= stablePeriod
}

func (w *configWatcher) hasChangedSinceLoad() bool {
	return w.computeFingerprint() != w.loadedFingerprint
}

func (w *configWatcher) computeFingerprint() string {
	return fingerprintFiles(slices.Concat([]string{w.config.Path}, w.includedFiles, listReferencedFiles(w.config))...)
}

// listReferencedFiles returns the policies, adapters, keys and certificates that settings names.
func listReferencedFiles(settings *config.Config) []string {
	files := []string{settings.TLS.CertFile, settings.TLS.KeyFile}
	directories := []string{settings.Policies, settings.Shadow}
	for _, name := range config.SortedKeys(settings.Apps) {
		directories = append(directories, settings.Apps[name].Directory)
	}
	for _, directory := range directories {
		paths, _ := policies.ListFiles(directory) // the load reports an unreadable directory
		files = append(files, paths...)
	}
	if settings.Bundle != nil {
		files = append(files, settings.Bundle.PublicKey)
	}
	for _, name := range config.SortedKeys(settings.ERPs) {
		erp := settings.ERPs[name]
		files = append(files, snapshot.ResolveAdapterPath(settings, erp.Adapter), erp.TLS.CAFile, erp.TLS.CertFile, erp.TLS.KeyFile)
	}
	return files
}

// fingerprintFiles lists the size, time and mode of each of paths that exists.
func fingerprintFiles(paths ...string) string {
	var fingerprint strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&fingerprint, path, info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return fingerprint.String()
}
