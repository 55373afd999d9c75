package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/audit"
)

// verification is one run of `audit verify`.
type verification struct {
	key     string
	extends []string
	bar     *progress
	out     io.Writer
}

func auditVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify (--config F | --file LOG --key KEY)", Short: "Check the ledger's log, or an export offline", Args: requireArgCount(0, 0)}
	v := &verification{bar: progressFlag(cmd, "verifying", isTerminal(os.Stderr))}
	configPath := configFlag(cmd)
	file := cmd.Flags().String("file", "", "the `export` to check, or - for standard input")
	cmd.Flags().StringVar(&v.key, "key", "", "the `text` that audit key prints; with --config, the ledger's own by default")
	cmd.Flags().StringArrayVar(&v.extends, "extends", nil, "a `file` of earlier checkpoints, or an earlier export, that the log must extend; repeatable")
	cmd.MarkFlagsMutuallyExclusive("config", "file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		v.out = cmd.OutOrStdout()
		if *file == "" {
			return runOnLedger(cmd, *configPath, existingLedger, args, v.checkLedger)
		}
		if v.key == "" {
			return errors.New("--file needs --key, the text that `countersign audit key` prints")
		}
		return v.checkExport(*file)
	}
	return cmd
}

func (v *verification) checkLedger(ctx context.Context, a admin, _ []string) error {
	if v.key == "" {
		v.key = a.ledger.Signer.String()
	}
	if fault := a.basics.CheckpointErr; fault != nil {
		fmt.Fprintf(a.notes, "The checkpoint file's name cannot be read, so the log is not compared with it; give it with --extends.\n%v\n", fault)
	} else if witness := a.basics.CheckpointFile; witness != "" {
		if _, err := os.Stat(witness); errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintf(a.notes, "The checkpoint file %s does not exist, so the log is not compared with it.\n", witness)
		} else {
			v.extends = append(v.extends, witness)
		}
	}
	return v.run(func(verifier *audit.Verifier) (audit.Report, error) {
		signed, err := a.ledger.ReadLog(ctx, v.bar.begin, func(entry audit.Entry) error {
			v.bar.advance(1)
			return verifier.Add(entry)
		})
		if err != nil {
			return audit.Report{}, err
		}
		return verifier.Close(signed)
	})
}

func (v *verification) checkExport(path string) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	return v.run(func(verifier *audit.Verifier) (audit.Report, error) {
		if info, err := file.Stat(); err == nil {
			v.bar.begin(info.Size())
		}
		report, err := verifier.VerifyExport(io.TeeReader(file, v.bar))
		if err != nil {
			err = fmt.Errorf("%s: %w", file.Name(), err)
		}
		return report, err
	})
}

// run reads the earlier checkpoints before the log, so that a running server cannot add one that is ahead of it.
func (v *verification) run(check func(*audit.Verifier) (audit.Report, error)) error {
	key, err := audit.ParsePublicKey(v.key)
	if err != nil {
		return fmt.Errorf("--key: %w", err)
	}
	var earlier []audit.Checkpoint
	for _, path := range v.extends {
		checkpoints, err := readCheckpoints(path, key)
		if err != nil {
			return err
		}
		earlier = append(earlier, checkpoints...)
	}
	report, err := check(audit.NewVerifier(key, earlier))
	v.bar.end()
	if err != nil {
		return err
	}
	result := "Verified " + formatCount(report.Records, "record")
	if report.Erased > 0 {
		result += fmt.Sprintf(", %d with details erased", report.Erased)
	}
	if len(earlier) > 0 {
		result += ". The log extends " + formatCount(int64(len(earlier)), "earlier checkpoint")
	}
	_, err = fmt.Fprintln(v.out, result+".")
	return err
}

func readCheckpoints(path string, key audit.PublicKey) ([]audit.Checkpoint, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	checkpoints, err := audit.ReadCheckpoints(file, key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return checkpoints, nil
}
