// Package keyfile keeps a secret key in a file that the first process to need it creates.
package keyfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Path returns the path of the named key file under dataDir.
func Path(dataDir, name string) string { return filepath.Join(dataDir, "keys", name) }

// Load reads a key under dataDir, making it first if need be. Processes that race get the same key.
func Load(dataDir, name string, generate func() (string, error)) (string, error) {
	path := Path(dataDir, name)
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = create(path, generate)
		if err == nil || errors.Is(err, fs.ErrExist) {
			key, err = os.ReadFile(path)
		}
	}
	text := strings.TrimSpace(string(key))
	if err == nil && text == "" {
		err = fmt.Errorf("%s is empty; restore it from a backup", path)
	}
	return text, err
}

func create(path string, generate func() (string, error)) error {
	key, err := generate()
	if err != nil {
		return err
	}
	// Unlike a rename, a link fails if another process came first.
	return write(path, key, os.Link)
}

// Replace changes a key's file in one step, so that a server reads the old or the new.
func Replace(path, key string) error { return write(path, key, os.Rename) }

func write(path, key string, publish func(draft, path string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(key + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := publish(draft.Name(), path); err != nil {
		return err
	}
	return syncParentDirectory(path)
}

// Rename is os.Rename, on disk when it returns.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncParentDirectory(to)
}

func syncParentDirectory(path string) error {
	if directory, err := os.Open(filepath.Dir(path)); err == nil {
		_ = directory.Sync() // not every system syncs a folder
		return directory.Close()
	}
	return nil
}

// ReadAll gives the keys under dataDir by their names.
func ReadAll(dataDir string) (map[string]string, error) {
	files, err := os.ReadDir(Path(dataDir, ""))
	keys := map[string]string{}
	for _, file := range files {
		if name := file.Name(); err == nil && filepath.Ext(name) == ".key" {
			var key []byte
			key, err = os.ReadFile(Path(dataDir, name))
			keys[name] = strings.TrimSpace(string(key))
		}
	}
	return keys, err
}

// WriteAll undoes ReadAll. Another key that is there stays beside it, under a name that ends in .replaced.
func WriteAll(dataDir string, keys map[string]string) error {
	for name, key := range keys {
		path := Path(dataDir, filepath.Base(name))
		present, err := os.ReadFile(path)
		if err == nil && strings.TrimSpace(string(present)) == key {
			continue
		}
		if err == nil {
			if err := os.Rename(path, path+time.Now().UTC().Format(".20060102T150405")+".replaced"); err != nil {
				return err
			}
		}
		if err := Replace(path, key); err != nil {
			return err
		}
	}
	return nil
}
