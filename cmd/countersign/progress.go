package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// progress is a bar on stderr. By default it shows only on a terminal, so that it ends up in no log.
type progress struct {
	label          string
	isEnabled      bool
	bar            *progressbar.ProgressBar
	pending, notch int64
}

func progressFlag(cmd *cobra.Command, label string, byDefault bool) *progress {
	p := &progress{label: label}
	cmd.Flags().BoolVar(&p.isEnabled, "progress", byDefault, "show a progress bar on stderr; the default on a terminal")
	return p
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (p *progress) begin(total int64) {
	if p.isEnabled && total > 0 {
		p.notch = total / 1000
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(p.label),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
}

// advance moves the bar by notches, since moving it costs as much as checking a record.
func (p *progress) advance(n int) {
	p.pending += int64(n)
	if p.bar != nil && p.pending > p.notch {
		_ = p.bar.Add64(p.pending) // a bar that cannot be drawn must not stop the work
		p.pending = 0
	}
}

// Write counts bytes.
func (p *progress) Write(data []byte) (int, error) {
	p.advance(len(data))
	return len(data), nil
}

func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
