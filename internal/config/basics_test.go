package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const validBasics = `data_dir: ${BASICS_DIR:-elsewhere} # a comment
orgs:
  acme: {erp: books, name: Acme Works}
audit:
  checkpoints: {file: witness.jsonl, webhook: "${BASICS_UNSET}"}
`

func TestLoadBasicsIgnoresUnrelatedErrors(t *testing.T) {
	t.Setenv("BASICS_DIR", "state")
	for _, invalidYAML := range []string{
		"roles: {clerk: {inherits: [veiwer]}}\n", "polices: x\n", "policies: ${BASICS_UNSET}\n", "roles: [\n", "roles:\n\tclerk: {}\n",
		"roles: *missing\n", "policies: a\npolicies: b\n", "policies: \"caf\xe9\"\n", "policies: a\n---\n", "policies: \"open\n",
	} {
		for _, text := range []string{invalidYAML + validBasics, validBasics + invalidYAML + "denials: error\n"} {
			dir := t.TempDir()
			b, err := LoadBasics(testenv.WriteFile(t, dir, "c.yaml", text))
			if err != nil || !b.IsInvalid || b.DataDir != filepath.Join(dir, "state") || b.Orgs["acme"] != "Acme Works" ||
				b.CheckpointFile != filepath.Join(dir, "witness.jsonl") {
				t.Errorf("%s: got %+v, %v", text, b, err)
			}
		}
	}
}

func TestLoadBasicsReportsUnreadableSettings(t *testing.T) {
	dir := t.TempDir()
	b, err := LoadBasics(testenv.WriteFile(t, dir, "c.yaml", "data_dir: state\n<<<<<<< HEAD\norgs:\n\tacme: {}\naudit: {checkpoints: {file: '${BASICS_UNSET}'}}\n"))
	testenv.RequireNoError(t, err)
	if b.DataDir != filepath.Join(dir, "state") || b.OrgsErr == nil || b.CheckpointErr == nil {
		t.Errorf("got %+v", b)
	}
}

func TestLoadBasicsRejectsAmbiguousDataDir(t *testing.T) {
	for text, expected := range map[string]string{
		"data_dir: ${BASICS_UNSET}\n":   ":1: the environment variable",
		"data_dir: [a]\n":               ":1: expected one value",
		"data_dir: \"a\n":               "not valid YAML",
		"data_dir: a\ndata_dir: b\n":    ":2: data_dir is set twice",
		"data_dri: a\n":                 ":1: this may be meant as data_dir",
		"policies: p\n  data_dir: a\n":  ":2: this may be meant as data_dir",
		"policies: p\ndata_dir a\n":     ":2: this may be meant as data_dir",
		`{"data_dir": "a", "orgs": {]}`: ":1: this may be meant as data_dir",
		"\n":                            "the file is empty",
	} {
		if b, err := LoadBasics(testenv.WriteFile(t, t.TempDir(), "c.yaml", text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %+v, %v; want %s", text, b, err, expected)
		}
	}
}

func TestBasicsNeverFallBackToSQLite(t *testing.T) {
	for text, expected := range map[string]string{
		"database: ${BASICS_UNSET}\n":                      ":1: the environment variable",
		"database: ${BASICS_UNSET:-}\n":                    ":1: database must be a URL",
		"database: mysql://u:secret@host/db\n":             ":1: database must be a URL",
		"databse: ${BASICS_UNSET}\n":                       ":1: this may be meant as database",
		"policies: p\n  database: postgres://h\n":          ":2: this may be meant as database",
		"database: postgres://a\ndatabase: postgres://b\n": ":2: database is set twice",
	} {
		path := testenv.WriteFile(t, t.TempDir(), "c.yaml", text+"orgs: {acme: {erp: books}}\n")
		if b, err := LoadBasics(path); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %+v, %v; want %s", text, b, err, expected)
		}
		if _, err := LoadForAdmin(path); err == nil {
			t.Errorf("%s passes for a server", text)
		}
	}
	for text, expected := range map[string]string{
		"roles: [\ndatabase: postgres://h/db\n":            "postgres://h/db",
		"roles: [\nerps:\n  books:\n    database: books\n": "",
	} {
		if b, err := LoadBasics(testenv.WriteFile(t, t.TempDir(), "c.yaml", text)); err != nil || b.Database != expected {
			t.Errorf("%s: got %+v, %v", text, b, err)
		}
	}
}
