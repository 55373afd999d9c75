package odootest

import (
	"crypto/sha256"
	_ "embed" // for the seed script
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const modules = "account,crm,stock"

//go:embed seed_template.py
var seedScript string

// loadTemplate fills the empty database from the cached template, and returns its seed. The first caller builds the
// template, under a file lock that the test processes share. Installing the modules takes minutes, so that stage has
// a dump of its own, which outlasts a change to seed_template.py.
func (i *instance) loadTemplate(t *testing.T) Seed {
	t.Helper()
	directory := filepath.Join(i.installDirectory, "templates", modules)
	testenv.RequireNoError(t, os.MkdirAll(directory, 0o750))
	modulesDump := filepath.Join(directory, "modules.sql")
	seedName := fmt.Sprintf("seed-%x", sha256.Sum256([]byte(seedScript)))
	seededDump, seedPath := filepath.Join(directory, seedName+".sql"), filepath.Join(directory, seedName+".json")

	lock := flock.New(filepath.Join(directory, "lock"))
	testenv.RequireNoError(t, lock.Lock())
	defer lock.Close()
	if fileExists(seededDump) {
		testenv.RequireNoError(t, lock.Unlock())
		i.restoreDatabase(t, seededDump)
		return readSeed(t, seedPath)
	}

	// The modules' attachments are files until seed_template.py moves them into the database.
	buildOptions := []string{"--no-http", "--data-dir", filepath.Join(directory, "data")}
	if fileExists(modulesDump) {
		i.restoreDatabase(t, modulesDump)
	} else {
		runCommand(t, i.newCommand(t, "server", append(buildOptions, "--init", modules, "--stop-after-init")...))
		i.dumpDatabase(t, modulesDump)
	}
	shell := i.newCommand(t, "shell", buildOptions...)
	shell.Stdin = strings.NewReader(seedScript)
	testenv.RequireNoError(t, os.WriteFile(seedPath, runCommand(t, shell), 0o600))
	seed := readSeed(t, seedPath)
	i.dumpDatabase(t, seededDump)
	return seed
}

func readSeed(t *testing.T, path string) Seed {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.RequireNoError(t, err)
	var seed Seed
	testenv.RequireNoError(t, json.Unmarshal(text, &seed))
	return seed
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
