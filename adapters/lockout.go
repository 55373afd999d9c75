package adapters

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

const (
	// probeGracePeriod bounds the wait for a probe where an unrelated slow request must not block other calls.
	probeGracePeriod = 2 * time.Second
	// rejectionStoreTimeout bounds the wait for another process's probe.
	rejectionStoreTimeout = 5 * time.Second
	// The store is read again once its last answer, or the ERP's last acceptance, is this old.
	rejectedRecheckInterval = time.Second
	acceptedRecheckInterval = 10 * time.Second
	maxStoredRejections     = 8
)

var errCredentialRejected = errors.New("the ERP rejected these secrets, so they are not sent again until they change, " +
	"or until `countersign doctor --retry-login`")

// logonResult is what one request shows about the credential that it carried.
type logonResult int

const (
	logonInconclusive logonResult = iota
	logonAccepted
	logonRejected
)

// lockoutGuard keeps a rejected credential from being sent again, since repeated failures lock the ERP's user.
// All sessions that use the credential share one guard, across organisations and reloads. The ERP's TokenStore
// carries a rejection across restarts, replicas and commands.
//
// A probe is a request that other requests with the same credential wait for.
type lockoutGuard struct {
	lockoutKey
	isVerified atomic.Bool // accepted, and not rejected since

	mutex       sync.Mutex
	isRejected  bool
	isPersisted bool // the store is known to hold the rejection
	checkedAt   time.Time
	inFlight    int
	probeDone   chan struct{} // nil while no probe runs
}

// lockoutKey identifies a credential. storeName is stored in plaintext, so no secret contributes to it.
type lockoutKey struct{ person, storeName, fingerprint string }

// getLockoutGuard returns nil unless the adapter sends a password: a rejected key, token or client secret locks no account.
func (e *ERP) getLockoutGuard(org Org, person string, secrets map[string]any) *lockoutGuard {
	if len(e.Adapter.Secrets) == 0 || !e.Adapter.Auth.usesPassword() {
		return nil
	}
	key := lockoutKey{
		person:      person,
		storeName:   "rejected-" + hashValues(e.baseURL.String(), e.Adapter.selectLogonVars(org.Vars)),
		fingerprint: hashValues(secrets),
	}
	guard, _ := e.refreshTokenChains.LoadOrStore(key, &lockoutGuard{lockoutKey: key})
	return guard.(*lockoutGuard)
}

func hashValues(values ...any) string {
	sum := sha256.Sum256(jsonvalue.Encode(values))
	return hex.EncodeToString(sum[:16])
}

// guardLogon calls send at most once, and not at all if the session's credential has been rejected.
// It returns nil if send ran and the ERP did not reject the credential.
func (r *Execution) guardLogon(ctx context.Context, send func(context.Context) logonResult) *Failure {
	guard, erp := r.session.lockout, r.erp
	// An unverified password is never sent concurrently, and its result is awaited even if the caller cancels.
	isExclusive := !guard.isVerified.Load()
	sendContext, timeout := ctx, probeGracePeriod
	if isExclusive {
		sendContext, timeout = context.WithoutCancel(ctx), erp.settings.Timeout
	}
	isProbe, err := guard.acquire(ctx, timeout)
	if err != nil {
		return erp.classifyTransportError(err)
	}
	defer guard.release(isProbe)

	isSent, result := false, logonRejected
	sendOnce := func() {
		if !isSent && !guard.hasRejection() {
			isSent, result = true, send(sendContext)
			guard.recordResult(result)
		}
	}
	isProbedElsewhere := !isProbe
	if isProbe && erp.tokenStore != nil && guard.isRecheckDue() {
		// A password is probed under the store's lease, which serialises the probes of all processes.
		err = guard.synchronize(ctx, erp.tokenStore, sendOnce)
		isProbedElsewhere = errors.Is(err, context.DeadlineExceeded)
	}
	if isProbedElsewhere && !guard.isVerified.Load() && !guard.hasRejection() {
		return newThrottledFailure(Busy, "The proxy is still signing in to the ERP.", time.Second)
	}
	sendOnce()
	if result == logonRejected {
		return guard.reportRejection(ctx, erp.tokenStore)
	}
	return nil
}

// acquire waits up to timeout for a running probe, and reports whether the caller is the next one. An unverified
// credential always needs a probe. So does the first request after none was in flight,
// since the password may have changed meanwhile. Unless it returns an error, the caller must call release.
func (g *lockoutGuard) acquire(ctx context.Context, timeout time.Duration) (isProbe bool, err error) {
	deadline := time.After(timeout)
	hasTimedOut, probesBurst := false, true
	for {
		g.mutex.Lock()
		probeDone := g.probeDone
		if probeDone == nil || hasTimedOut {
			isProbe = probeDone == nil && (!g.isVerified.Load() || probesBurst && g.inFlight == 0)
			if isProbe {
				g.probeDone = make(chan struct{})
			}
			g.inFlight++
			g.mutex.Unlock()
			return isProbe, nil
		}
		g.mutex.Unlock()
		select {
		case <-probeDone:
			probesBurst = false
		case <-deadline:
			hasTimedOut = true
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (g *lockoutGuard) release(isProbe bool) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.inFlight--
	if isProbe {
		close(g.probeDone)
		g.probeDone = nil
	}
}

func (g *lockoutGuard) hasRejection() bool {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.isRejected
}

// recordResult ignores an acceptance after a rejection: that request was already in flight.
func (g *lockoutGuard) recordResult(result logonResult) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	switch {
	case result == logonRejected:
		g.isRejected = true
		g.isVerified.Store(false)
	case result == logonAccepted && !g.isRejected:
		g.checkedAt = time.Now()
		g.isVerified.Store(true)
	}
}

func (g *lockoutGuard) isRecheckDue() bool {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.isRejected {
		return time.Since(g.checkedAt) > rejectedRecheckInterval
	}
	return time.Since(g.checkedAt) > acceptedRecheckInterval
}

// synchronize loads the stored state, runs underLease, and stores a rejection if there then is one.
// It returns context.DeadlineExceeded if another process held the lease throughout.
func (g *lockoutGuard) synchronize(ctx context.Context, store TokenStore, underLease func()) error {
	isStored := false
	err := g.updateStore(ctx, store, func(fingerprints []string) []string {
		isStored = slices.Contains(fingerprints, g.fingerprint)
		g.loadStoredState(isStored)
		underLease()
		if isStored || !g.hasRejection() {
			return fingerprints
		}
		isStored = true
		return append(fingerprints[max(0, len(fingerprints)+1-maxStoredRejections):], g.fingerprint)
	})
	if err == nil && isStored {
		g.mutex.Lock()
		defer g.mutex.Unlock()
		g.isPersisted = g.isRejected
	}
	return err
}

// loadStoredState adopts another process's rejection, or its removal of one.
func (g *lockoutGuard) loadStoredState(isStored bool) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if isStored || g.isPersisted {
		g.isRejected, g.isPersisted = isStored, isStored
		g.isVerified.Store(false)
	}
	g.checkedAt = time.Now()
}

// updateStore replaces the stored fingerprints of rejected credentials with the result of update.
func (g *lockoutGuard) updateStore(ctx context.Context, store TokenStore, update func(fingerprints []string) []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rejectionStoreTimeout)
	defer cancel()
	hasRun := false
	err := store(ctx, g.person, g.storeName, func(stored string) (string, error) {
		hasRun = true
		return strings.Join(update(strings.Fields(stored)), " "), nil
	})
	if !hasRun {
		return errors.Join(err, ctx.Err())
	}
	return err
}

// reportRejection stores a new rejection and returns the call's failure. If the store fails, the rejection
// still holds in this process, and the next call tries to store it.
func (g *lockoutGuard) reportRejection(ctx context.Context, store TokenStore) *Failure {
	g.mutex.Lock()
	isPersisted := g.isPersisted
	g.mutex.Unlock()
	var err error
	if store != nil && !isPersisted {
		err = g.synchronize(ctx, store, func() {})
	}
	hint := "An administrator must correct the ERP's secrets or, if they are right, run `countersign doctor --retry-login`."
	if g.person != "" {
		hint = "The user must link their ERP login again, on their account page."
	}
	return &Failure{
		Kind:        Unavailable,
		Message:     "The proxy could not sign in: the ERP rejected its credentials. They are not sent again, since that could lock the account. " + hint,
		Cause:       errors.Join(errCredentialRejected, err),
		isThrottled: true,
	}
}

// ClearLoginRejection lets a rejected credential be sent again. It is only for a person's explicit request.
// login is nil for the shared account.
func (e *ERP) ClearLoginRejection(ctx context.Context, org Org, login *Login) error {
	guard := e.getSession(org, login).lockout
	if guard == nil {
		return nil
	}
	if e.tokenStore != nil {
		err := guard.updateStore(ctx, e.tokenStore, func(fingerprints []string) []string {
			return slices.DeleteFunc(fingerprints, func(fingerprint string) bool { return fingerprint == guard.fingerprint })
		})
		if err != nil {
			return err
		}
	}
	guard.mutex.Lock()
	defer guard.mutex.Unlock()
	guard.isRejected, guard.isPersisted, guard.checkedAt = false, false, time.Time{}
	return nil
}
