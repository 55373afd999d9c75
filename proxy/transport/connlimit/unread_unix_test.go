//go:build unix

package connlimit

import (
	"net"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestAConnectionWithUnreadBytesIsNotStalled(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.RequireNoError(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	testenv.RequireNoError(t, err)
	defer client.Close()
	accepted, err := listener.Accept()
	testenv.RequireNoError(t, err)
	defer accepted.Close()

	c := &conn{Conn: accepted}
	c.reading.Store(true) // as if its goroutine were in Read and not yet scheduled
	if !c.isEvictable() {
		t.Error("a silent connection is not evictable")
	}
	_, err = client.Write([]byte("G"))
	testenv.RequireNoError(t, err)
	testenv.WaitUntil(t, "the byte prevents eviction", func() bool { return !c.isEvictable() })
	buffer := make([]byte, 1)
	if _, err := accepted.Read(buffer); err != nil || buffer[0] != 'G' {
		t.Errorf("read %q, with error %v", buffer, err)
	}
}
