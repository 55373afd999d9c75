//go:build unix

package connlimit

import (
	"net"
	"syscall"
)

// hasUnreadBytes reports whether the kernel holds bytes from the client that the server has not read. It does not block.
func hasUnreadBytes(c net.Conn) bool {
	socket, isSocket := c.(syscall.Conn)
	if !isSocket {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var count int
	_ = raw.Control(func(fd uintptr) { // fails only if c is closed
		count, _, _ = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) // package net makes fd non-blocking
	})
	return count > 0
}
