package ledger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// processLocks tells which servers on this data_dir still have a process, paused or not. Each holds a file lock that ends with it.
type processLocks struct {
	dataDir string
	own     *flock.Flock
}

func (p *processLocks) directory() string { return filepath.Join(p.dataDir, "servers") }

// acquire locks the file of server, and deletes those of exited servers.
func (p *processLocks) acquire(server string) error {
	if err := os.MkdirAll(p.directory(), 0o700); err != nil {
		return err
	}
	// Under this lock no other server is between creating its file and locking it.
	joining := flock.New(filepath.Join(p.dataDir, "open.lock"))
	if err := joining.Lock(); err != nil {
		return err
	}
	defer joining.Close()
	prior, _ := os.ReadDir(p.directory())
	for _, file := range prior {
		if !p.isHeld(file.Name()) {
			_ = os.Remove(filepath.Join(p.directory(), file.Name())) // a file that stays does no harm
		}
	}
	p.own = flock.New(filepath.Join(p.directory(), server))
	return p.own.Lock()
}

func (p *processLocks) release() error {
	if p.own == nil {
		return nil
	}
	return errors.Join(p.own.Close(), os.Remove(p.own.Path()))
}

// isHeld also returns true if the file of server exists and cannot be tested.
func (p *processLocks) isHeld(server string) bool {
	lock := flock.New(filepath.Join(p.directory(), server), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && !errors.Is(err, os.ErrNotExist)
}

// findServers reports whether any server has ever held a lock, and whether one does now.
func (p *processLocks) findServers() (ever, now bool) {
	servers, err := os.ReadDir(p.directory())
	return err == nil, slices.ContainsFunc(servers, func(file fs.DirEntry) bool { return p.isHeld(file.Name()) })
}
