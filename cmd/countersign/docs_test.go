package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func readDoc(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
	testenv.RequireNoError(t, err)
	return string(text)
}

// examples joins a page's blocks in one language.
func examples(t *testing.T, page, language string) (text string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		text += block[1]
	}
	if text == "" {
		t.Fatalf("the page has no example in %s", language)
	}
	return text
}

func TestExamplesInTheDocsRun(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		testenv.SkipIfUnavailable(t, "needs sh")
	}
	dir, commands, people, audit := t.TempDir(), readDoc(t, "commands.md"), readDoc(t, "people.md"), readDoc(t, "audit.md")
	testenv.WriteFile(t, dir, "audit.yaml", examples(t, audit, "yaml"))
	testenv.WriteFile(t, dir, "printed.jsonl", examples(t, audit, "jsonl"))
	key := regexp.MustCompile("Its key is `(.*)`").FindStringSubmatch(audit)[1]
	// TestMain has put countersign on the path.
	shell := exec.Command("sh", "-euxc", examples(t, commands, "sh")+examples(t, people, "sh")+examples(t, audit, "sh")+
		"("+examples(t, readDoc(t, "backup.md"), "sh")+")"+`
		cat audit.yaml >> countersign.yaml
		countersign check
		countersign audit verify --file printed.jsonl --key `+key)
	shell.Dir = dir
	output, err := shell.CombinedOutput()
	if err != nil || !strings.HasSuffix(string(output), "Verified 3 records, 1 with details erased.\n") {
		t.Errorf("%v:\n%s", err, output)
	}
	if expected := examples(t, people, "text access"); !strings.Contains(string(output), expected) {
		t.Errorf("the output lacks:\n%s", expected)
	}
}

func TestReferenceHasEveryCommandAndFlag(t *testing.T) {
	page := readDoc(t, "commands.md")
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.HasSubCommands() {
			for _, child := range cmd.Commands() {
				visit(child)
			}
			return
		}
		name := strings.TrimPrefix(cmd.CommandPath(), "countersign ")
		// The first cell of a row defines commands; the other cells only mention them.
		form := regexp.MustCompile(`(?m)^\|(?:[^|\n]|\\\|)*?` + "`" + name + "( [^`]*)?`").FindString(page)
		if form == "" {
			t.Errorf("%s is missing", name)
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Name != "config" && !strings.Contains(form, "--"+flag.Name) {
				t.Errorf("%s lacks --%s", name, flag.Name)
			}
		})
	}
	visit(rootCommand())
}
