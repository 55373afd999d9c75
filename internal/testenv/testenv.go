// Package testenv holds what tests in several packages need from their surroundings.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// SkipIfUnavailable skips a test whose outside program is absent. In CI, where all is installed, it fails the test.
func SkipIfUnavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// RequireNoError stops the test on an error.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WriteFile puts a file under dir and returns its path.
func WriteFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	RequireNoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	RequireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// WaitUntil waits up to a minute for something to hold.
func WaitUntil(t testing.TB, label string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", label)
		}
	}
}
