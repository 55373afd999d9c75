package main

import (
	"fmt"
	"io"
	"os"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/cmd/countersign/internal/remote"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

func loginCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "login [URL]", Short: "Sign in to a server through the browser", Args: requireArgCount(0, 1), ValidArgsFunction: cobra.NoFileCompletions}
	clientID := cmd.Flags().String("client-id", "", "the `id` of a public client, where the server registers none")
	noBrowser := cmd.Flags().Bool("no-browser", false, "only print the link")
	return withJSON(cmd, func(args []string) (printed, error) {
		endpoint, err := remote.Login(cmd.Context(), append(args, "")[0], *clientID, func(link string) {
			fmt.Fprintf(cmd.ErrOrStderr(), "To sign in, open this link in a browser on this machine:\n%s\n", link)
			if !*noBrowser {
				browser.Stdout, browser.Stderr = io.Discard, io.Discard
				go func() { _ = browser.OpenURL(link) }() // the printed link serves as well
			}
		})
		if err == nil && os.Getenv(remote.KeyVariable) != "" {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is set, so commands use that key and not this sign-in.\n", remote.KeyVariable)
		}
		return printed{"Signed in to " + endpoint + ".", jsonvalue.Encode(map[string]any{"url": endpoint})}, err
	})
}

func logoutCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logout", Short: "Revoke your connection to a server, and forget its tokens", Args: requireArgCount(0, 0)}
	address := urlFlag(cmd)
	force := cmd.Flags().Bool("force", false, "forget the tokens even if the server cannot revoke them")
	return withJSON(cmd, func([]string) (printed, error) {
		endpoint, revoked, err := remote.Logout(cmd.Context(), *address, *force)
		text := "Signed out of " + endpoint + "."
		if !revoked {
			text += " The connection was not revoked; end it on the server's page."
		}
		return printed{text, jsonvalue.Encode(map[string]any{"url": endpoint, "revoked": revoked})}, err
	})
}
