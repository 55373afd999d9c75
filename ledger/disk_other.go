//go:build !linux

package ledger

import (
	"errors"
	"os"
)

func getDiskSpace(string) (available, total int64, err error) { return 0, 0, errors.ErrUnsupported }

func allocateFile(*os.File, int64) error { return errors.ErrUnsupported }
