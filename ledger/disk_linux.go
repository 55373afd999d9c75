package ledger

import (
	"os"
	"syscall"
)

// getDiskSpace returns the available and the total bytes of the file system that holds dir.
func getDiskSpace(dir string) (available, total int64, err error) {
	var stat syscall.Statfs_t
	err = syscall.Statfs(dir, &stat)
	blockSize := uint64(stat.Bsize)
	return int64(stat.Bavail * blockSize), int64(stat.Blocks * blockSize), err
}

// allocateFile extends file to size bytes, and allocates their blocks without writing them.
func allocateFile(file *os.File, size int64) error {
	return syscall.Fallocate(int(file.Fd()), 0, 0, size)
}
