package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/proxy/transport"
	"github.com/countersign-mcp/countersign/proxy/transport/connlimit"
)

const maxMetricsConnections = 128

// Listen opens the configured addresses, and returns the listener that clients use.
func (s *Server) Listen() (net.Listener, error) {
	active := s.Snapshot()
	listener, err := net.Listen("tcp", active.Config.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address under listen", err)
	}
	if s.telemetry.Metrics != nil {
		if s.metricsListener, err = net.Listen("tcp", active.Config.Metrics.Listen); err != nil {
			return nil, errors.Join(fmt.Errorf("%w; choose another address under metrics", err), listener.Close())
		}
	}
	s.Identity().SetListenAddress(listener.Addr())
	if s.Identity().BaseURL() == "" {
		s.telemetry.Log.Warn("only keys work: people can sign in once public_url is set")
	}
	listener = s.capacity.LimitListener(listener)
	if active.Certificate == nil {
		return listener, nil
	}
	// HTTP/2 is not offered: its streams would bypass the connection limit.
	return tls.NewListener(listener, &tls.Config{
		NextProtos:     []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.Snapshot().Certificate, nil },
	}), nil
}

// newPublicServer routes the probes, /mcp, the OAuth endpoints and pages.
func (s *Server) newPublicServer(pages http.Handler) *http.Server {
	handler, routes := transport.NewHandler(s.pipeline, s.capacity), http.NewServeMux()
	routes.Handle("/mcp", handler)
	s.Identity().RegisterRoutes(routes)
	routes.Handle("/", pages)
	mux := s.newProbeMux()
	mux.Handle("/", handler.ValidateHostHeader(handler.RequireReopened(s.Identity().BehindProxies(routes))))
	return s.capacity.NewPublicServer(mux, s.isStopping, s.telemetry.Log)
}

func (s *Server) newProbeMux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case s.isStopping():
			http.Error(w, "the server is stopping", http.StatusServiceUnavailable)
		case s.ledger.CheckWritable() != nil:
			http.Error(w, "the ledger cannot be written", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	return mux
}

// serveMetrics serves until stop, which is called after the last call has ended.
func (s *Server) serveMetrics() (stop func()) {
	if s.metricsListener == nil {
		return func() {}
	}
	log, mux := s.telemetry.Log, s.newProbeMux()
	mux.Handle("GET /metrics", s.telemetry.Metrics.Handler())
	server := transport.NewHTTPServer(mux, log)
	log.Info("serving metrics", zap.String("address", s.metricsListener.Addr().String()))
	go func() {
		if err := server.Serve(connlimit.NewListener(s.metricsListener, maxMetricsConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("metrics are no longer served", zap.Error(err))
		}
	}()
	return func() { _ = server.Close() }
}

func (s *Server) isStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// serveUntilStopped keeps serving for stop_delay after shutdown begins, so that a load balancer sees /readyz fail before the port closes.
func (s *Server) serveUntilStopped(server *http.Server, listener net.Listener) error {
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	s.telemetry.Log.Info("serving", zap.String("address", listener.Addr().String()), zap.String("policy_revision", s.Snapshot().Policy.Revision))
	select {
	case err := <-serveErr:
		return err
	case <-s.stopping:
	}
	s.telemetry.Log.Info("stopping", zap.Int64("requests_in_flight", s.capacity.Requests.Used()))
	time.Sleep(s.Snapshot().Config.StopDelay)
	return nil
}
