// Package connlimit bounds the open connections of an HTTP server. At the limit it closes the connection that has been
// stalled on its client for the longest time, so that stalled clients cannot block new ones.
package connlimit

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// gracePeriod is how long a connection must be stalled before eviction, so that a burst of clients does not evict itself.
	gracePeriod = time.Second
	// overloadGracePeriod replaces gracePeriod while other connections are closing by themselves. Slots then become free
	// without eviction, and a connection may only appear stalled because the server or its client is waiting for CPU.
	overloadGracePeriod = 6 * time.Second
	// protectedIdleGrace is added for a connection that is idle after a protected request, since its client is likely to reuse it.
	protectedIdleGrace = 4 * time.Second
	// rescanInterval is how often Accept looks again while no connection can be evicted.
	rescanInterval = gracePeriod / 20
)

// Listener limits the connections that it has accepted. The http.Server that serves it must be passed to Instrument.
type Listener struct {
	net.Listener
	limit     int
	epoch     time.Time     // origin of conn.phaseStart
	released  chan struct{} // signalled when a connection closes
	closed    atomic.Bool
	lastClose atomic.Int64 // when a connection last closed without eviction, in nanoseconds since epoch

	mutex sync.Mutex
	conns map[*conn]struct{}
}

// NewListener returns a listener with at most limit open connections.
func NewListener(inner net.Listener, limit int) *Listener {
	return &Listener{Listener: inner, limit: limit, epoch: time.Now(), released: make(chan struct{}, 1), conns: map[*conn]struct{}{}}
}

// Accept returns the next connection. At the limit it blocks until another one closes or can be evicted.
func (l *Listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	accepted := &conn{Conn: inner, listener: l}
	for !l.tryRegister(accepted) {
		if l.closed.Load() {
			_ = inner.Close()
			return nil, net.ErrClosed
		}
		if stalled := l.findLongestStalled(); stalled != nil {
			stalled.closeIfStalled()
			continue
		}
		select {
		case <-l.released:
		case <-time.After(rescanInterval):
		}
	}
	return accepted, nil
}

// Close stops accepting. It leaves accepted connections open.
func (l *Listener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

func (l *Listener) tryRegister(c *conn) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.conns) >= l.limit {
		return false
	}
	c.startPhase()
	l.conns[c] = struct{}{}
	return true
}

// findLongestStalled returns nil if no connection has been stalled for gracePeriod.
func (l *Listener) findLongestStalled() (longest *conn) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	now := time.Since(l.epoch)
	earliest := int64(now - gracePeriod)
	if lastClose := time.Duration(l.lastClose.Load()); lastClose != 0 && now-lastClose < gracePeriod/4 {
		earliest = int64(now - overloadGracePeriod)
	}
	for c := range l.conns {
		if start := c.phaseStart.Load(); start <= earliest && c.isEvictable() {
			longest, earliest = c, start
		}
	}
	return longest
}

// conn records whether the server is blocked on the client. A stall is timed from the start of the current phase
// (awaiting headers, reading the body, writing the response), so a client gains nothing by sending single bytes.
type conn struct {
	net.Conn
	listener   *Listener
	phaseStart atomic.Int64 // nanoseconds since listener.epoch

	reading, writing atomic.Bool
	// requestRead is set from the end of the request body until the handler returns. net/http then has a read pending
	// only to detect a disconnect.
	requestRead     atomic.Bool
	responsePending atomic.Bool // the handler has started and has written nothing
	protected       atomic.Bool
	evicted         atomic.Bool
}

func (c *conn) startPhase() { c.phaseStart.Store(int64(time.Since(c.listener.epoch))) }

// isEvictable reports whether the server waits for the client. With unread bytes it is the server that lags.
func (c *conn) isEvictable() bool {
	return !c.protected.Load() && (c.writing.Load() || c.reading.Load() && !c.requestRead.Load() && !hasUnreadBytes(c.Conn))
}

// closeIfStalled closes c unless it has made progress since findLongestStalled selected it.
// It loads phaseStart last, so that a phase that starts during isEvictable gets its gracePeriod.
func (c *conn) closeIfStalled() {
	if c.isEvictable() && c.phaseStart.Load() <= int64(time.Since(c.listener.epoch)-gracePeriod) {
		c.evicted.Store(true)
		_ = c.Close()
	}
}

func (c *conn) Read(buffer []byte) (int, error) {
	c.reading.Store(true)
	defer c.reading.Store(false)
	return c.Conn.Read(buffer)
}

func (c *conn) Write(data []byte) (int, error) {
	if c.responsePending.Swap(false) {
		c.startPhase()
	}
	c.writing.Store(true)
	defer c.writing.Store(false)
	return c.Conn.Write(data)
}

func (c *conn) Close() error {
	l := c.listener
	if !c.evicted.Load() {
		l.lastClose.Store(int64(time.Since(l.epoch)))
	}
	l.mutex.Lock()
	delete(l.conns, c)
	l.mutex.Unlock()
	select {
	case l.released <- struct{}{}:
	default:
	}
	return c.Conn.Close()
}

type connKey struct{}

// Instrument sets server.ConnContext and wraps server.Handler, so that a Listener knows the phase of each request.
// The Listener may be wrapped by tls.NewListener. Only HTTP/1 is supported.
func Instrument(server *http.Server) {
	server.ConnContext = func(ctx context.Context, accepted net.Conn) context.Context {
		if secured, isTLS := accepted.(*tls.Conn); isTLS {
			accepted = secured.NetConn()
		}
		return context.WithValue(ctx, connKey{}, accepted)
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, isLimited := r.Context().Value(connKey{}).(*conn); isLimited {
			r = c.startRequest(r)
			defer c.endRequest()
		}
		next.ServeHTTP(w, r)
	})
}

func (c *conn) startRequest(r *http.Request) *http.Request {
	c.startPhase()
	c.responsePending.Store(true)
	if r.Body == http.NoBody {
		c.requestRead.Store(true)
		return r
	}
	tracked := *r
	tracked.Body = &trackedBody{ReadCloser: r.Body, conn: c}
	return &tracked
}

func (c *conn) endRequest() {
	c.startPhase()
	c.responsePending.Store(false)
	if c.protected.Load() {
		c.phaseStart.Add(int64(protectedIdleGrace))
	}
	c.requestRead.Store(false)
	c.protected.Store(false)
}

// Protect exempts the connection of the request with context ctx from eviction until its handler returns.
// The caller must keep the number of protected requests below the Listener's limit, and give their I/O a deadline.
func Protect(ctx context.Context) {
	if c, isLimited := ctx.Value(connKey{}).(*conn); isLimited {
		c.protected.Store(true)
	}
}

type trackedBody struct {
	io.ReadCloser
	conn *conn
}

func (b *trackedBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	if err == io.EOF {
		b.conn.requestRead.Store(true)
	}
	return count, err
}
