package demo

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap/zaptest"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestDemoStaysUpForTheLinesThatItPrints(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	narration, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- Run(ctx, out, zaptest.NewLogger(t), true)
		out.Close()
	}()
	var cursor struct {
		MCPServers map[string]struct {
			URL     string
			Headers map[string]string
		}
	}
	lines := bufio.NewScanner(narration)
	readTo := func(part string) string {
		for !strings.Contains(lines.Text(), part) {
			if !lines.Scan() {
				t.Fatalf("it ended before %q: %v", part, <-ended)
			}
		}
		return lines.Text()
	}
	testenv.RequireNoError(t, json.Unmarshal([]byte(readTo("mcpServers")), &cursor))
	readTo("Waiting for")

	server := cursor.MCPServers["countersign"]
	clerk, err := connect(ctx, server.URL, "clerk", strings.TrimPrefix(server.Headers["Authorization"], "Bearer "))
	testenv.RequireNoError(t, err)
	if names, err := clerk.toolNames(ctx); err != nil || !slices.Contains(names, "recordPayment") {
		t.Errorf("the printed key lists %q, %v", names, err)
	}
	testenv.RequireNoError(t, clerk.Close())
	stop()
	testenv.RequireNoError(t, <-ended)
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestDemoFailsOnAnotherOutcome(t *testing.T) {
	for expected, edit := range map[string]struct {
		file      int
		old, text string
	}{
		"the viewer should list":          {0, "[contact.read,", "[invoice.create, contact.read,"},
		"should end as done":              {1, `== "draft"`, `!= "paid"`},
		"should end as approval_required": {1, "> 5000", "> 50000"},
		"should end as budget_exceeded":   {1, `"limit": 1000`, `"limit": 1100`},
	} {
		paths, err := starter.Write(t.TempDir())
		testenv.RequireNoError(t, err)
		text, err := os.ReadFile(paths[edit.file])
		testenv.RequireNoError(t, err)
		testenv.RequireNoError(t, os.WriteFile(paths[edit.file], []byte(strings.Replace(string(text), edit.old, edit.text, 1)), 0o600))
		if err := runOn(t.Context(), paths[0], io.Discard, zaptest.NewLogger(t), false); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, want %q", err, expected)
		}
	}
}
