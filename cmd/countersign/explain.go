package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/workbench"
)

type explainOptions struct {
	config, draft                  *string
	org, caller, tool, args, facts string
	roles                          []string
	asJSON                         bool
}

func policyExplainCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "explain [CALL_ID]", Short: "Show the rules that decide a recorded call, or one that you describe", Args: requireArgCount(0, 1)}
	o := &explainOptions{config: configFlag(cmd), draft: draftFlag(cmd)}
	cmd.Flags().StringVar(&o.org, "org", "", "the `organisation`, if there are several")
	cmd.Flags().StringVar(&o.caller, "caller", "", "a key's `name`, or a person's address")
	cmd.Flags().StringSliceVar(&o.roles, "role", nil, "in place of --caller, any person with this `role`")
	cmd.Flags().StringVar(&o.tool, "tool", "", "the tool's `name`")
	cmd.Flags().StringVar(&o.args, "args", "{}", "its arguments, as `JSON`")
	cmd.Flags().StringVar(&o.facts, "facts", "", "its facts, as `JSON`; without them, they are read from the ERP")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("caller", "role")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		described := o.tool != "" && (o.caller != "" || o.roles != nil)
		switch {
		case len(args) == 1 && !slices.ContainsFunc([]string{"caller", "role", "tool", "args", "facts"}, cmd.Flags().Changed):
			return runOnLedger(cmd, *o.config, existingLedger, args, o.explainRecorded)
		case len(args) == 1 || !described:
			return errors.New("give either a call's id, or --tool with --caller or --role")
		case o.caller == "":
			return o.explainDescribed(cmd.Context(), admin{out: cmd.OutOrStdout()}, nil)
		}
		return runOnLedger(cmd, *o.config, existingLedger, nil, o.explainDescribed)
	}
	return cmd
}

func (o *explainOptions) explainRecorded(ctx context.Context, a admin, args []string) (err error) {
	var draft *policies.Policy
	if *o.draft != "" {
		if draft, err = loadPolicy(*o.config, *o.draft); err != nil {
			return err
		}
	}
	id := strings.ToUpper(strings.TrimSpace(args[0]))
	explanation, err := workbench.NewRevisions(a.ledger).ExplainCall(ctx, id, draft)
	if errors.Is(err, ledger.ErrNotFound) {
		return fmt.Errorf("the log has no call %q; `countersign audit search` lists them", id)
	} else if err != nil {
		return fmt.Errorf("call %s cannot be explained: %w", id, err)
	}
	return o.print(a.out, explanation)
}

func (o *explainOptions) explainDescribed(ctx context.Context, a admin, _ []string) (err error) {
	var q workbench.EvalRequest
	if q.Policy, err = loadPolicy(*o.config, *o.draft); err != nil {
		return err
	}
	if o.org, err = chooseOrg(q.Policy.Config(), o.org); err != nil {
		return err
	}
	tools := q.Policy.Tools(o.org)
	q.Tool = tools[o.tool]
	if q.Tool == nil {
		return fmt.Errorf("%s has no tool %q; %s", o.org, o.tool, source.SuggestName(o.tool, config.SortedKeys(tools)))
	}
	if q.Caller, err = o.findCaller(a.ledger, q.Policy.Config()); err != nil {
		return err
	}
	// As on a real call, a tool that the caller cannot list makes no request.
	if q.Explain().Decision == policies.NotEvaluated {
		if q.Input, err = o.describeCase(ctx, a.ledger, q); err != nil {
			return err
		}
	}
	return o.print(a.out, q.Explain())
}

func (o *explainOptions) findCaller(store *ledger.Ledger, c *config.Config) (policies.Caller, error) {
	if roles := config.SortedKeys(c.GetOrgRoles(o.org)); o.caller == "" {
		for _, role := range o.roles {
			if !slices.Contains(roles, role) {
				return policies.Caller{}, fmt.Errorf("%s has no role %q; %s", o.org, role, source.SuggestName(role, roles))
			}
		}
		return policies.NewSyntheticCaller(identity.KindPerson, strings.Join(o.roles, "+"), o.org, o.roles...), nil
	}
	keys, errKeys := workbench.NewKeyLister(store)(c, o.org)
	people, errPeople := workbench.NewPersonLister(store)(c, o.org)
	var names []string
	for _, caller := range slices.Concat(keys, people) {
		names = append(names, caller.Name)
		if caller.ID == o.caller || caller.Name == o.caller || caller.Name == identity.NormalizeEmail(o.caller) {
			return caller, nil
		}
	}
	return policies.Caller{}, errors.Join(errKeys, errPeople, fmt.Errorf("%s has no working key and no member %q; %s", o.org, o.caller, source.SuggestName(o.caller, names)))
}

func jsonFlag(flag, text string) (map[string]any, error) {
	value, err := jsonvalue.Decode([]byte(text), 100)
	object, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.Join(fmt.Errorf(`--%s must be a JSON object, such as '{"id": "7"}'`, flag), err)
	}
	return object, nil
}

// describeCase runs only the tool's look-ups. It has no history without a ledger.
func (o *explainOptions) describeCase(ctx context.Context, store *ledger.Ledger, q workbench.EvalRequest) (*policies.Input, error) {
	provided, err := jsonFlag("args", o.args)
	if err != nil {
		return nil, err
	}
	call, err := workbench.BuildInput(q.Tool, provided)
	call.Now = time.Now()
	if err != nil {
		return nil, fmt.Errorf("--args: %w", err)
	}
	call.Facts, err = o.findFacts(ctx, q.Tool, call.Args)
	if err != nil || store == nil || !q.Policy.ReadsHistory() {
		return call, err
	}
	org := q.Policy.Config().Orgs[o.org]
	resources, err := q.Tool.EvalResources(ctx, adapters.Org{ID: o.org, Name: org.Name, Vars: org.Vars}, call.Args, call.Facts)
	if err == nil {
		call.History, err = store.GetHistoryBefore(o.org, resources, call.Now)
	}
	return call, err
}

func (o *explainOptions) findFacts(ctx context.Context, tool *adapters.Tool, args map[string]any) (map[string]any, error) {
	if o.facts != "" {
		provided, err := jsonFlag("facts", o.facts)
		if err != nil {
			return nil, err
		}
		return tool.ConvertFacts(provided)
	}
	if len(tool.Facts) == 0 {
		return map[string]any{}, nil
	}
	files, err := openForERP(*o.config)
	if err != nil {
		return nil, fmt.Errorf("%w\nthe facts cannot be read from the ERP; give them with --facts", err)
	}
	org := files.Orgs[o.org]
	facts, failure := org.ERP.NewExecution(org.Tools[tool.Name], adapters.Call{Time: time.Now(), Org: org.Org, Args: args}).LookUpFacts(ctx)
	if failure != nil {
		return nil, fmt.Errorf("the look-up refuses this call before policy decides: %s", failure.Message)
	}
	return facts, nil
}

func (o *explainOptions) print(out io.Writer, e workbench.Explanation) error {
	if o.asJSON {
		return json.NewEncoder(out).Encode(e)
	}
	rows := [][]string{{"Call", fmt.Sprintf("%s by %s in %s", e.Tool, e.Caller, e.Org)}, {"Decision", string(e.Decision)}}
	for _, reason := range e.Reasons {
		rows = append(rows, []string{"", reason})
	}
	rows = append(rows, []string{"Outcome", e.Outcome}, []string{"Revision", e.Revision}, []string{"Access", e.Access}, []string{"Permission", e.Permission})
	if len(e.Facts) > 0 {
		rows = append(rows, []string{"Facts", jsonvalue.Text(e.Facts)})
	}
	for i, row := range rows {
		rows[i] = audit.Printable(row...)
	}
	err := printRows(out, slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
	for _, fired := range e.RuleMatches {
		fmt.Fprintf(out, "\n%s: %s %s\n", fired.Position(), fired.Rule, audit.Printable(string(jsonvalue.Encode(fired.Element)))[0])
		for _, read := range fired.Read {
			fmt.Fprintln(out, audit.Printable(fmt.Sprintf("  %s = %s", read.Path, jsonvalue.Encode(read.Value)))[0])
		}
	}
	return err
}
