package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/snapshot"
)

const maxFailedLogins = 2

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check the address, TLS and login of each ERP", Args: requireArgCount(0, 0)}
	configPath := configFlag(cmd)
	retryLogin := cmd.Flags().Bool("retry-login", false, "send credentials that an ERP has rejected once more")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		files, err := openForERP(*configPath)
		if err != nil {
			return err
		}
		if *retryLogin {
			if err := clearLoginRejections(cmd.Context(), files); err != nil {
				return err
			}
		}
		var failed int64
		for _, name := range config.SortedKeys(files.Systems) {
			fmt.Fprintf(cmd.OutOrStdout(), "%s (%s)\n", name, files.Config.ERPs[name].URL)
			for _, finding := range runDiagnostics(cmd.Context(), files, files.Systems[name]) {
				fmt.Fprintf(cmd.OutOrStdout(), "  %-8s %s: %s\n", finding.Status, finding.Subject, finding.Text)
				if hasFailed(finding) {
					failed++
				}
			}
		}
		if failed > 0 {
			return fmt.Errorf("%s failed", formatCount(failed, "check"))
		}
		return nil
	}
	return cmd
}

// clearLoginRejections covers each ERP's shared account. A running server notices within a second.
func clearLoginRejections(ctx context.Context, files *snapshot.Snapshot) error {
	for _, id := range config.SortedKeys(files.Orgs) {
		org := files.Orgs[id]
		if err := org.ERP.ClearLoginRejection(ctx, org.Org, nil); err != nil {
			return fmt.Errorf("clearing the rejected login of %s: %w", org.ERPName, err)
		}
	}
	return nil
}

func hasFailed(finding adapters.Finding) bool { return finding.Status == adapters.CheckFailed }

func runDiagnostics(ctx context.Context, files *snapshot.Snapshot, system *snapshot.System) []adapters.Finding {
	findings := system.ERP.CheckAddress(ctx)
	if slices.ContainsFunc(findings, hasFailed) {
		return findings
	}
	unchecked := func(reasonText string) []adapters.Finding {
		return append(findings, adapters.Finding{Status: adapters.CheckWarning, Subject: "login", Text: "not checked, since " + reasonText})
	}
	orgs := slices.DeleteFunc(config.SortedKeys(files.Orgs), func(id string) bool { return files.Orgs[id].ERPName != system.ERPName })
	switch {
	case !system.SharedLogin:
		return unchecked("each person has their own")
	case len(orgs) == 0:
		return unchecked("no organisation uses this ERP")
	}
	failures := 0
	for _, id := range orgs {
		if failures == maxFailedLogins {
			return unchecked("more failures could lock the account")
		}
		// The account's checks come first: they name a missing right, where the login's read would only be refused.
		orgFindings := system.ERP.CheckAccount(ctx, files.Orgs[id].Org)
		if !slices.ContainsFunc(orgFindings, hasFailed) {
			orgFindings = append(orgFindings, system.ERP.CheckLogin(ctx, files.Orgs[id].Org))
		}
		findings = append(findings, orgFindings...)
		if slices.ContainsFunc(orgFindings, hasFailed) {
			failures++
		}
	}
	return findings
}
