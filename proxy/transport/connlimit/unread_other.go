//go:build !unix

package connlimit

import "net"

// hasUnreadBytes returns false, since this platform has no non-blocking peek.
func hasUnreadBytes(net.Conn) bool { return false }
