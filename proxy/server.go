// Package proxy assembles and runs a server. It opens the ledger, wires the subpackages together, reloads the
// configuration, and shuts down in order. The work is in the subpackages:
//
//   - transport serves MCP over HTTP;
//   - builtin implements the proxy's own tools;
//   - jobs runs periodic background work;
//   - pipeline takes each call through its stages. Start reading at Pipeline.runStages.
package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/keyfile"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/builtin"
	"github.com/countersign-mcp/countersign/proxy/jobs"
	"github.com/countersign-mcp/countersign/proxy/monitor"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
	"github.com/countersign-mcp/countersign/proxy/transport"
	"github.com/countersign-mcp/countersign/ratelimit"
	"github.com/countersign-mcp/countersign/snapshot"
)

const (
	// CursorKeyFile holds the keys that encrypt the cursors and state that clients are given.
	CursorKeyFile = "cursor.key"

	// shutdownTimeout bounds the wait for calls in flight. A write that exceeds it is reconciled at the next start.
	shutdownTimeout = 45 * time.Second
	actionStart     = "server.start"
)

// Server is a running proxy.
type Server struct {
	telemetry *monitor.Telemetry
	ledger    *ledger.Ledger
	limiter   *ratelimit.Limiter
	capacity  *transport.Capacity
	reloader  *reloader
	builtIns  builtin.Registry
	pipeline  *pipeline.Pipeline
	jobs      *jobs.Runner

	metricsListener net.Listener
	stopping        chan struct{} // closed when shutdown begins
}

// Open loads the configuration and opens the ledger. Serve or AbortStart must follow, since they close the ledger.
func Open(ctx context.Context, configPath string, log *zap.Logger) (*Server, error) {
	s := &Server{telemetry: &monitor.Telemetry{Log: log}, stopping: make(chan struct{})}
	s.reloader = &reloader{telemetry: s.telemetry}
	first, err := s.reloader.watcher.load(configPath)
	if err != nil {
		return nil, err
	}
	s.ledger, err = ledger.Open(ctx, first.Config.DataDir, first.Config.Database)
	if err != nil {
		return nil, err
	}
	if s.ledger.Created {
		log.Info("created a new ledger", zap.String("path", s.ledger.Path))
	}
	if err := s.connectComponents(ctx, first); err != nil {
		return nil, s.AbortStart(err)
	}
	return s, nil
}

// connectComponents builds everything that depends on the open ledger.
func (s *Server) connectComponents(ctx context.Context, first *snapshot.Snapshot) (err error) {
	settings, log := first.Config, s.telemetry.Log
	s.ledger.OnLateOutcome(s.reportLateOutcome)
	if err := s.checkReplica(ctx, settings); err != nil {
		return err
	}
	if err := s.reloader.activateFirst(s.ledger, first); err != nil {
		return err
	}
	if s.limiter, err = ratelimit.NewLimiter(settings.Redis, s.ledger.Signer.LogName(), log); err != nil {
		return err
	}
	backupTime, errRestored := s.ledger.AwaitsReopening()
	if !backupTime.IsZero() {
		log.Warn(transport.AwaitsReopeningMessage)
	}
	identityService, errIdentity := identity.New(s.ledger, s.limiter, func() *config.Config { return s.Snapshot().Config }, log)
	tokenCipher, errCipher := keyfile.LoadBox(settings.DataDir, CursorKeyFile)
	if err := errors.Join(errRestored, errIdentity, errCipher, s.ledger.RegisterReplica()); err != nil {
		return err
	}
	s.capacity = transport.NewCapacity(settings.Capacity)
	if err := s.startMonitoring(ctx, settings); err != nil {
		return err
	}
	s.pipeline = pipeline.New(pipeline.Dependencies{
		Ledger: s.ledger, Identity: identityService, GetSnapshot: s.Snapshot, Limiter: s.limiter, TokenCipher: tokenCipher,
		Telemetry: s.telemetry, Rejections: pipeline.NewRejectionAggregator(s.telemetry.Metrics),
		ResponseMemory: s.capacity.ResponseMemory, IsOverloaded: s.capacity.IsOverloaded, Stopping: s.stopping, BuiltIns: s.builtIns.ListTools(),
	})
	s.jobs, err = jobs.NewRunner(s.pipeline,
		jobs.Job{Name: "reload changed files", Interval: watchInterval, Run: s.reloader.reloadIfChanged},
		jobs.Job{Name: "poll bundle", Interval: watchInterval, Run: s.reloader.pollBundle},
		jobs.Job{Name: "stop idle script workers", Interval: time.Second, Run: func(context.Context) error { s.builtIns.StopIdleWorkers(); return nil }},
	)
	return err
}

// checkReplica rejects a replica whose data_dir has other keys than the rest.
func (s *Server) checkReplica(ctx context.Context, settings *config.Config) error {
	if settings.Database == "" {
		return nil
	}
	if settings.Redis == "" {
		s.telemetry.Log.Warn("redis is not set: each replica applies the rate limits by itself")
	}
	return s.ledger.CheckKeys(ctx, identity.KeyFile, CursorKeyFile)
}

// AbortStart audits a start that failed with cause, closes the ledger and returns cause. It replaces Serve.
func (s *Server) AbortStart(cause error) error {
	record := audit.Record{Time: time.Now(), Kind: audit.Reload, Action: actionStart, Outcome: "failed"}
	_ = s.ledger.Record(record) // cause may be that the ledger is unwritable
	if s.limiter != nil {
		cause = errors.Join(cause, s.limiter.Close())
	}
	return errors.Join(cause, s.ledger.Close())
}

// Serve handles requests until ctx is done, with pages on every path that is not the proxy's own.
// It then waits for the calls in flight, signs a last checkpoint and closes the ledger.
func (s *Server) Serve(ctx context.Context, listener net.Listener, pages http.Handler) error {
	if err := s.reloader.recordStart(); err != nil {
		return s.AbortStart(errors.Join(err, listener.Close()))
	}
	context.AfterFunc(ctx, func() { close(s.stopping) })
	httpServer, stopMetrics := s.newPublicServer(pages), s.serveMetrics()
	background := context.WithoutCancel(ctx)
	stopJobs := s.jobs.Start(background)

	err := s.serveUntilStopped(httpServer, listener)

	shutdown, cancel := context.WithTimeout(background, shutdownTimeout)
	defer cancel()
	err = errors.Join(err, httpServer.Shutdown(shutdown))
	s.builtIns.Close()
	stopJobs(shutdown)
	stopMetrics()
	defer s.telemetry.Traces.Close(background)
	return errors.Join(err, s.limiter.Close(), s.ledger.Close())
}

// Snapshot returns the active configuration.
func (s *Server) Snapshot() *snapshot.Snapshot { return s.reloader.active.Load() }

// Ledger returns the ledger, which is open until Serve returns.
func (s *Server) Ledger() *ledger.Ledger { return s.ledger }

// Identity returns the service that authenticates callers and people.
func (s *Server) Identity() *identity.Service { return s.pipeline.Identity }

// Reload reads the files and fetches the bundle again, on an operator's request. Unlike a watched
// reload, it may drop policy files. On any error the active configuration remains.
func (s *Server) Reload() { s.reloader.reloadOnRequest() }

// DescribePendingReload tells administrators why the files on disk are not the active ones. It is empty if they are.
func (s *Server) DescribePendingReload() string { return s.reloader.describePending() }

// DescribePolicyMismatch lists the replicas' policy revisions if they have differed for longer than a reload takes.
func (s *Server) DescribePolicyMismatch() string { return s.jobs.DescribePolicyMismatch() }

// RunApproval executes the call of the approval request id, if that has all its signatures.
func (s *Server) RunApproval(ctx context.Context, id string) { s.pipeline.RunApproval(ctx, id) }

// ResolveCall settles a write as an administrator found it. See pipeline.Recoverer.ResolveCall.
func (s *Server) ResolveCall(ctx context.Context, resolution ledger.Resolution) error {
	return s.pipeline.Recoverer.ResolveCall(ctx, resolution, func(time.Duration) {})
}

// ResolveCall is Server.ResolveCall for a command. active is nil if the configuration could not be loaded, so that recover cannot run.
// onWait is called with the duration before any wait for a request in flight.
func ResolveCall(ctx context.Context, store *ledger.Ledger, active *snapshot.Snapshot, resolution ledger.Resolution, onWait func(time.Duration)) (err error) {
	telemetry := &monitor.Telemetry{Log: zap.NewNop()}
	var identityService *identity.Service
	if active != nil {
		identityService, err = identity.New(store, nil, func() *config.Config { return active.Config }, telemetry.Log)
		if err != nil {
			return err
		}
	}
	return pipeline.NewRecoverer(store, identityService, func() *snapshot.Snapshot { return active }, telemetry).ResolveCall(ctx, resolution, onWait)
}
