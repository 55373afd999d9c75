package keyfile_test

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/keyfile"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func generateRandomKey() (string, error) { return rand.Text(), nil }

func TestRacersGetOnePrivateKey(t *testing.T) {
	dir, keys := t.TempDir(), make([]string, 8)
	var racers, generating sync.WaitGroup
	generating.Add(len(keys))
	for i := range keys {
		racers.Go(func() {
			var err error
			keys[i], err = keyfile.Load(dir, "a.key", func() (string, error) {
				generating.Done()
				generating.Wait() // all have found no key
				return generateRandomKey()
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	later, err := keyfile.Load(dir, "a.key", generateRandomKey)
	testenv.RequireNoError(t, err)
	if distinct := slices.Compact(append(keys, later)); len(distinct) != 1 || later == "" {
		t.Errorf("the keys are %q", distinct)
	}
	files, err := os.ReadDir(filepath.Join(dir, "keys"))
	testenv.RequireNoError(t, err)
	info, err := files[0].Info()
	testenv.RequireNoError(t, err)
	if len(files) != 1 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the folder holds %v, with mode %s", files, info.Mode())
	}
}

func TestFailureToGenerateLeavesNoKey(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("no entropy")
	if _, err := keyfile.Load(dir, "a.key", func() (string, error) { return "half", failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if key, err := keyfile.Load(dir, "a.key", func() (string, error) { return "whole", nil }); key != "whole" || err != nil {
		t.Errorf("then got %q, %v", key, err)
	}
}

func TestEmptyFileIsNeitherAKeyNorReplaced(t *testing.T) {
	dir := t.TempDir()
	path := testenv.WriteFile(t, dir, "keys/a.key", "\n")
	if key, err := keyfile.Load(dir, "a.key", generateRandomKey); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %q, %v", key, err)
	}
}
