// Package demo starts the sample ERP and the proxy on the starter's files, and tours them as an MCP client.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/console"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy"
)

const (
	freePort = "127.0.0.1:0"
	actor    = "demo" // in the audit log
)

// Run narrates the tour to out, and fails if a step has another outcome than it should.
// With stay it then serves until ctx is done. It leaves nothing behind.
func Run(ctx context.Context, out io.Writer, log *zap.Logger, stay bool) error {
	dir, err := os.MkdirTemp("", "countersign-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := starter.Write(dir); err != nil {
		return err
	}
	return runOn(ctx, filepath.Join(dir, starter.ConfigFile), out, log, stay)
}

func runOn(ctx context.Context, configPath string, out io.Writer, log *zap.Logger, stay bool) (err error) {
	ctx, stop := context.WithCancel(ctx)
	servers, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		err = errors.Join(err, servers.Wait())
	}()
	server, err := start(ctx, servers, configPath, log)
	if err != nil {
		return err
	}
	store, endpoint := server.Ledger(), server.Identity().BaseURL()+"/mcp"
	keys, err := openOrganisation(store, "viewer", "clerk")
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "Countersign serves %s, in front of a sample ERP with fictional books.\n", endpoint)
	t := &tour{out: out, endpoint: endpoint, ledger: store}
	if err := t.run(ctx, keys["viewer"], keys["clerk"]); err != nil {
		return err
	}
	fmt.Fprintf(out, invitation, endpoint, keys["clerk"])
	if !stay {
		fmt.Fprintln(out, "\nThe demo ends here. Run it without --exit to use these lines, and to approve the waiting invoice in your browser.")
		return nil
	}
	fmt.Fprintf(out, whileServing, server.Snapshot().Config.Policies, starter.QuoteShellArgument(configPath))
	if err := t.awaitApproval(ctx, server.Identity(), keys["clerk"]); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// start runs both servers on free ports, so that the demo never meets another program.
func start(ctx context.Context, servers *errgroup.Group, configPath string, log *zap.Logger) (*proxy.Server, error) {
	erp, err := net.Listen("tcp", freePort)
	if err != nil {
		return nil, err
	}
	servers.Go(func() error { return starter.ServeERP(ctx, erp) })
	text, err := os.ReadFile(configPath)
	if err != nil {
		return nil, err
	}
	moved := strings.NewReplacer(starter.Listen, freePort, starter.ERPListen, erp.Addr().String()).Replace(string(text))
	if err := os.WriteFile(configPath, []byte(moved), 0o600); err != nil {
		return nil, err
	}
	server, err := proxy.Open(ctx, configPath, log)
	if err != nil {
		return nil, err
	}
	listener, err := server.Listen()
	if err != nil {
		return nil, err
	}
	servers.Go(func() error { return server.Serve(ctx, listener, console.New(server, log)) })
	return server, nil
}

// openOrganisation gives the starter's organisation access, and for each role a person with a key.
func openOrganisation(store *ledger.Ledger, roles ...string) (keys map[string]string, err error) {
	if _, err := store.SetOrgSettings(actor, starter.Org, ledger.AccessChange{DefaultAccess: new(true)}); err != nil {
		return nil, err
	}
	keys = map[string]string{}
	for _, role := range roles {
		owner, _, err := identity.Invite(store, actor, role+"@example.com", "")
		if err != nil {
			return nil, err
		}
		if err := store.SetMembership(actor, owner.ID, starter.Org, ledger.MembershipChange{Roles: &[]string{role}}); err != nil {
			return nil, err
		}
		keys[role], err = identity.CreateKey(store, actor, ledger.Key{Org: starter.Org, Name: role + "-agent", Owner: owner.ID, Roles: []string{role}})
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

const invitation = `
Connect your own agent, as the clerk

   Claude Code:
   claude mcp add --transport http countersign %[1]s --header "Authorization: Bearer %[2]s"

   Cursor, in .cursor/mcp.json:
   {"mcpServers": {"countersign": {"url": "%[1]s", "headers": {"Authorization": "Bearer %[2]s"}}}}

   MCP Inspector, on Node.js 24:
   npx @modelcontextprotocol/inspector --cli %[1]s --transport http --header "Authorization: Bearer %[2]s" --method tools/list
`

const whileServing = `
An edit to the policy in %s holds within a second. To follow the log:

   countersign audit search --config %s

Press Ctrl-C to stop. The files and the books go with the demo.
`
