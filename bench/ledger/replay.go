package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/snapshot"
)

const minCallsPerSecond = 10_000

// The live policy charges as books.pay does. The draft adds a rule that refuses one call in a hundred.
const (
	livePolicy = `package countersign

deny contains "This invoice is still a draft." if {
	input.tool.name == "recordPayment"
	input.facts.state == "draft"
}

approval contains {"reason": "The invoice is above 5,000.", "by": "invoice.review"} if {
	input.tool.name == "recordPayment"
	input.facts.total > 5000
}

charge contains {"budget": "payments", "amount": input.args.amount, "unit": input.facts.currency, "limit": 1000000000000000, "per": "24h"} if {
	input.tool.name == "recordPayment"
}
`
	draftRule = `
deny contains "This invoice is disputed." if {
	input.tool.name == "recordPayment"
	endswith(input.facts.id, "00")
}
`
)

// runReplay times `policy replay` in the built binary, on a tenth of the calls and on all.
func runReplay(ctx context.Context, size int) (missed error) {
	dir, err := os.MkdirTemp("", "countersign-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	commands, err := buildCommands(ctx, dir)
	if err != nil {
		return err
	}
	b, err := openLedgerFixture(ctx, filepath.Join(dir, "data"))
	if err != nil {
		return err
	}
	defer b.Close()
	if err := b.savePolicyRevision(dir); err != nil {
		return err
	}
	var runs [2]measurement
	for i, calls := range []int{size / 10, size} {
		if err := b.fill(ctx, calls); err != nil {
			return err
		}
		log.Printf("replaying %d calls", calls)
		if runs[i], err = commands.run(ctx, "replay.out", "policy", "replay", "--policies", "draft", "--progress"); err != nil {
			return err
		}
		outputText, _ := os.ReadFile(filepath.Join(dir, "replay.out"))
		runs[i].records = int64(calls)
		if !strings.HasSuffix(string(outputText), fmt.Sprintf("%d calls: %d changed, 0 newly allowed.\n", calls, calls/100)) {
			return fmt.Errorf("the replay of %d calls said:\n%s", calls, outputText)
		}
	}
	fmt.Printf("%s/%s, %d CPUs, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Print("| Calls | Calls a second | µs of CPU a call | Peak MB |\n|---|---|---|---|\n")
	for _, m := range runs {
		calls := float64(m.records)
		fmt.Printf("| %d | %.0f | %.1f | %.1f |\n", m.records, calls/m.took.Seconds(), m.cpu.Seconds()*1e6/calls, m.peakMB)
	}
	if float64(size)/runs[1].took.Seconds() < minCallsPerSecond {
		missed = fmt.Errorf("replay is under %d calls a second", minCallsPerSecond)
	}
	if runs[1].peakMB > maxMemoryGrowth*runs[0].peakMB {
		missed = errors.Join(missed, errors.New("the memory of replay grows with the log"))
	}
	return missed
}

// savePolicyRevision writes both policies, and records the live one as a server would.
func (b *ledgerFixture) savePolicyRevision(dir string) error {
	for directory, text := range map[string]string{"policies": livePolicy, "draft": livePolicy + draftRule} {
		if err := errors.Join(os.MkdirAll(filepath.Join(dir, directory), 0o750), os.WriteFile(filepath.Join(dir, directory, "finance.rego"), []byte(text), 0o600)); err != nil {
			return err
		}
	}
	c, err := config.LoadForPolicy(filepath.Join(dir, starter.ConfigFile))
	if err != nil {
		return err
	}
	policy, err := snapshot.LoadPolicy(c, "")
	if err != nil {
		return err
	}
	b.revision = policy.Revision
	return b.SavePolicyRevision(audit.Record{Time: time.Now(), Kind: audit.Reload, Action: "server.start", Outcome: "done", Policy: b.revision}, policy.Archive())
}
