package connlimit

import (
	"net"
	"testing"
)

func TestEvictionRechecksSelectedConnection(t *testing.T) {
	for name, update := range map[string]func(*conn){
		"stalled":       func(*conn) {},
		"read returned": func(c *conn) { c.reading.Store(false) },
		"protected":     func(c *conn) { c.protected.Store(true) },
		"new phase":     (*conn).startPhase,
	} {
		server, client := net.Pipe()
		listener := NewListener(nil, 1)
		c := &conn{Conn: server, listener: listener}
		listener.tryRegister(c)
		c.phaseStart.Add(-int64(2 * gracePeriod))
		c.reading.Store(true)
		if listener.findLongestStalled() != c {
			t.Fatalf("%s: findLongestStalled did not select the connection", name)
		}
		update(c)
		c.closeIfStalled()
		if closed, expected := len(listener.conns) == 0, name == "stalled"; closed != expected {
			t.Errorf("%s: closed = %t, expected %t", name, closed, expected)
		}
		_, _ = server.Close(), client.Close()
	}
}
