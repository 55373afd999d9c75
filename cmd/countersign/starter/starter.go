// Package starter writes a first configuration and policy, for the sample ERP.
package starter

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

// What the starter's configuration says, for the commands that work with it.
const (
	ConfigFile = "countersign.yaml"
	Org        = "acme"
	Listen     = "127.0.0.1:8080"
	ERPListen  = "127.0.0.1:18400"
)

//go:embed files
var files embed.FS

// Write puts the starter in dir, which it makes if need be, and returns the paths of the files.
// If one of them exists, it writes nothing.
func Write(dir string) ([]string, error) {
	names := []string{ConfigFile, "policies/finance.rego", "policies/finance_test.yaml"}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
		if _, err := os.Lstat(paths[i]); err == nil {
			return nil, fmt.Errorf("%s exists, so nothing was written; choose another directory", paths[i])
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	starter, err := fs.Sub(files, "files")
	if err != nil {
		return nil, err
	}
	// CopyFS never overwrites either, should a file appear meanwhile.
	return paths, os.CopyFS(dir, starter)
}

// QuoteShellArgument quotes a path, where it must be, for a command that people will paste.
func QuoteShellArgument(path string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-", r)
	}
	if !strings.ContainsFunc(path, special) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
