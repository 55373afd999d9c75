//go:build !faults

package pipeline

// crashPoint marks where fault tests kill the process. It is a no-op without the build tag faults.
func crashPoint(string) {}
