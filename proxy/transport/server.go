package transport

import (
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/proxy/transport/connlimit"
)

// NewHTTPServer returns a server with the timeouts of every listener. Its connections can be evicted by a connlimit listener.
func NewHTTPServer(handler http.Handler, log *zap.Logger) *http.Server {
	server := newBaseServer(handler, log)
	connlimit.Instrument(server)
	return server
}

func newBaseServer(handler http.Handler, log *zap.Logger) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: zap.NewStdLog(log), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: transferTimeout, IdleTimeout: 2 * time.Minute,
	}
}

// NewPublicServer is NewHTTPServer for the clients' listener. It disables keep-alive while there are too many
// connections, or while isStopping returns true.
func (c *Capacity) NewPublicServer(handler http.Handler, isStopping func() bool, log *zap.Logger) *http.Server {
	server := newBaseServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.Connections.Load() > c.getKeepAliveLimit() || isStopping() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	}), log)
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			c.Connections.Add(1)
		case http.StateClosed, http.StateHijacked:
			c.Connections.Add(-1)
		}
	}
	connlimit.Instrument(server)
	return server
}

// getKeepAliveLimit is the number of connections above which each is closed after its response, to leave room for new clients.
func (c *Capacity) getKeepAliveLimit() int64 { return max(c.Requests.Limit()*3/2, 96) }

// LimitListener bounds listener's connections. At the limit, a new one evicts the longest-stalled one.
func (c *Capacity) LimitListener(listener net.Listener) net.Listener {
	return connlimit.NewListener(listener, int(c.getKeepAliveLimit()*4/3))
}
