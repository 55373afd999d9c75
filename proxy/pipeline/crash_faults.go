//go:build faults

package pipeline

import (
	"os"
	"syscall"
)

// crashPoint kills the process, with no chance to clean up, at the point that COUNTERSIGN_CRASH_AT names.
func crashPoint(point string) {
	if os.Getenv("COUNTERSIGN_CRASH_AT") == point {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
