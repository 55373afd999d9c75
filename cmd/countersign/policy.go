package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/snapshot"
)

func policyCommand() *cobra.Command {
	revisions := withLedger(&cobra.Command{Use: "revisions", Short: "List the policies that have been in force", Args: requireArgCount(0, 0)}, existingLedger,
		func(_ context.Context, a admin, _ []string) error {
			all, err := a.ledger.ListRevisions()
			if err != nil {
				return err
			}
			var rows [][]string
			for _, revision := range all {
				rows = append(rows, []string{revision.ID, formatTime(revision.Started)})
			}
			return printTable(a.out, "REVISION LAST_LOADED", rows)
		})
	return group("policy", "Test, explain, replay and compare policies",
		policySchemaCommand(), policyTestCommand(), policyExplainCommand(), policyReplayCommand(), policyShadowCommand(), policyMatrixCommand(), revisions)
}

func policySchemaCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "schema", Short: "Print the JSON Schema of a policy's input, for editors and opa", Args: requireArgCount(0, 0)}
	configPath := configFlag(cmd)
	capabilities := cmd.Flags().Bool("capabilities", false, "print the built-ins that a policy may use instead, for opa and Regal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := json.NewEncoder(cmd.OutOrStdout())
		out.SetIndent("", "  ")
		if *capabilities {
			return out.Encode(policies.GetCapabilities())
		}
		c, err := config.LoadForPolicy(*configPath)
		if err != nil {
			return err
		}
		schema, err := snapshot.LoadSchema(c)
		if err != nil {
			return err
		}
		return out.Encode(schema)
	}
	return cmd
}

func draftFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("policies", "", "a `folder` with a draft, in place of the configuration's policy")
}

// loadPolicy needs none of the variables that reach an ERP.
func loadPolicy(configPath, draft string) (*policies.Policy, error) {
	c, err := config.LoadForPolicy(configPath)
	if err != nil {
		return nil, err
	}
	return snapshot.LoadPolicy(c, draft)
}

// chooseOrg takes the only organisation, if none is named.
func chooseOrg(c *config.Config, org string) (string, error) {
	orgs := config.SortedKeys(c.Orgs)
	if _, existing := c.Orgs[org]; existing {
		return org, nil
	}
	if org == "" && len(orgs) == 1 {
		return orgs[0], nil
	}
	if org == "" {
		return "", fmt.Errorf("name the organisation with --org; %s", source.SuggestName(org, orgs))
	}
	return "", fmt.Errorf("there is no organisation %q; %s", org, source.SuggestName(org, orgs))
}
