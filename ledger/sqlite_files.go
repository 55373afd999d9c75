package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const sqliteFile = "ledger.db"

func getSQLitePath(dataDir string) (string, error) {
	return filepath.Abs(filepath.Join(dataDir, sqliteFile))
}

// isMissing counts an empty file too, which SQLite would take for a new database.
func isMissing(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

// recordFileInfo includes the write-ahead log, which holds the latest commits, and its index, through which
// other processes see them. SQLite keeps both while any connection is open, beside the target of a link.
func (s *sqlite) recordFileInfo() error {
	target, err := filepath.EvalSymlinks(s.path)
	if err != nil {
		return err
	}
	s.files = map[string]fs.FileInfo{}
	for _, path := range []string{s.path, target + "-wal", target + "-shm"} {
		if s.files[path], err = os.Stat(path); err != nil {
			return err
		}
	}
	return nil
}

// check fails if a file was moved, deleted or replaced. SQLite would go on writing to it, where
// no restart finds the records and no command can revoke a key.
func (s *sqlite) check() error {
	for path, opened := range s.files {
		present, err := os.Stat(path)
		if err == nil && !os.SameFile(opened, present) {
			err = fmt.Errorf("%s is another file now", path)
		}
		if err != nil {
			return fmt.Errorf("the ledger was moved, deleted or replaced while open; put it back, or restart: %w", err)
		}
	}
	return nil
}

// createPrivately makes the file before SQLite does, which would let others read it.
// It never opens one that exists: closing that would drop this process's locks on it.
func createPrivately(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func (s *sqlite) registerReplica(server string) error { return s.locks.acquire(server) }

func (s *sqlite) isReplicaAlive(server string) bool { return s.locks.isHeld(server) }

func (s *sqlite) mayBeRunning(server string) bool { return s.locks.isHeld(server) }

func (s *sqlite) getServingStatus() (ever, now bool) { return s.locks.findServers() }

// currentEpoch is constant, since a server on SQLite is never declared dead while its process exists.
func (*sqlite) currentEpoch() int64 { return 0 }

func (*sqlite) checkLease(int64) error { return nil }
