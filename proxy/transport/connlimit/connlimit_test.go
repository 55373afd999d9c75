package connlimit

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// pipeListener accepts in-memory connections, which work with the fake clock of synctest.
type pipeListener struct {
	net.Listener
	pending chan net.Conn
	closed  chan struct{}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case accepted := <-l.pending:
		return accepted, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	close(l.closed)
	return nil
}

// startServer returns a function that opens a connection and sends text on it.
func startServer(t *testing.T, limit int) (dial func(text string) net.Conn) {
	inner := &pipeListener{pending: make(chan net.Conn, 8), closed: make(chan struct{})}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/protected" {
			Protect(r.Context())
		}
		if r.URL.Path != "/unread" {
			_, _ = io.Copy(io.Discard, r.Body)
		}
		if r.URL.Path == "/slow" {
			time.Sleep(time.Minute)
		}
		_, _ = w.Write(make([]byte, 8<<10))
	})}
	Instrument(server)
	go func() { _ = server.Serve(NewListener(inner, limit)) }()
	t.Cleanup(func() {
		_ = server.Close()
		time.Sleep(time.Hour)
	})
	return func(text string) net.Conn {
		client, accepted := net.Pipe()
		t.Cleanup(func() { _ = client.Close() })
		inner.pending <- accepted
		go func() { _, _ = io.WriteString(client, text) }()
		synctest.Wait()
		return client
	}
}

func readResponse(client net.Conn) error {
	_ = client.SetReadDeadline(time.Now().Add(2 * time.Minute))
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close())
}

const getRequest = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func formatPost(path, body string) string {
	return "POST " + path + " HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n" + body
}

func TestListenerEvictsAStalledConnectionAfterTheGracePeriod(t *testing.T) {
	for name, text := range map[string]string{
		"no bytes": "", "partial headers": "GET / HTTP/1.1\r\nHo", "partial body": formatPost("/", "a"),
		"partial body that the handler ignores": formatPost("/unread", "a"), "unread response": getRequest, "idle": getRequest,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dial, start := startServer(t, 1), time.Now()
				stalled := dial(text)
				if name == "idle" {
					_ = readResponse(stalled)
				}
				err := readResponse(dial(getRequest))
				if elapsed := time.Since(start); err != nil || elapsed != gracePeriod {
					t.Errorf("the new connection got error %v after %s, expected a response after %s", err, elapsed, gracePeriod)
				}
			})
		})
	}
}

func TestListenerEvictsTheOldestConnectionEvenIfItSendsBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := startServer(t, 2)
		older := dial("GET /")
		time.Sleep(time.Second)
		newer := dial("")
		time.Sleep(time.Second)
		_, _ = io.WriteString(older, "a")
		synctest.Wait()
		dial("")
		if _, err := io.WriteString(older, "a"); err == nil {
			t.Error("the older connection is still open")
		}
		if _, err := io.WriteString(newer, "G"); err != nil {
			t.Errorf("the newer connection was closed: %v", err)
		}
	})
}

func TestListenerEvictsAnIdleConnectionLaterAfterAProtectedRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial, start := startServer(t, 1), time.Now()
		_ = readResponse(dial(formatPost("/protected", "ab")))
		err := readResponse(dial(getRequest))
		if elapsed := time.Since(start); err != nil || elapsed != gracePeriod+protectedIdleGrace {
			t.Errorf("the new connection got error %v after %s", err, elapsed)
		}
	})
}

func TestListenerKeepsProtectedRequestsAndRunningHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := startServer(t, 3)
		upload := dial(formatPost("/protected", "a"))
		clients := []net.Conn{upload, dial(formatPost("/slow", "ab")), dial("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n"), dial(getRequest)}
		time.Sleep(time.Minute - time.Millisecond)
		_, _ = io.WriteString(upload, "b")
		for index, client := range clients {
			if err := readResponse(client); err != nil {
				t.Errorf("connection %d: %v", index, err)
			}
		}
	})
}
