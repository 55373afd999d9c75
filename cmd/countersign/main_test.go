package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/ledger"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"countersign": main}) }

func TestCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"capture": capture, "replace": replace, "interrupted-write": interruptedWrite, "await": waitForOutput, "get": get,
			"connect": connect, "vouch": upsertOIDCUser,
		},
	})
}

// capture NAME keeps the last command's output in a variable.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// replace FROM TO PATTERN TEXT copies a file with each match replaced.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	before := ts.ReadFile(args[0])
	after := regexp.MustCompile("(?m)"+args[2]).ReplaceAllString(before, strings.ReplaceAll(args[3], `\n`, "\n"))
	if after == before {
		ts.Fatalf("%s has no %s", args[0], args[2])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(after), 0o600))
}

// waitForOutput FILE PATTERN [NAME] waits for a file to match, and keeps the first group in a variable.
func waitForOutput(ts *testscript.TestScript, _ bool, args []string) {
	var text []byte
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		text, _ = os.ReadFile(ts.MkAbs(args[0]))
		if match := regexp.MustCompile(args[1]).FindSubmatch(text); match != nil {
			if len(args) > 2 {
				ts.Setenv(args[2], string(match[1]))
			}
			return
		}
	}
	ts.Fatalf("%s never matched %s:\n%s", args[0], args[1], text)
}

// get URL prints the status and the body. It has the sample ERP's headers, which the proxy ignores.
func get(ts *testscript.TestScript, _ bool, args []string) {
	request, err := http.NewRequest(http.MethodGet, args[0], nil)
	ts.Check(err)
	request.Header.Set("X-Api-Key", sampleerp.APIKey)
	request.Header.Set("X-Company", "1")
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), io.MultiReader(strings.NewReader(response.Status+"\n"), response.Body))
	ts.Check(err)
}

// interrupted-write DATA_DIR ID NOTE leaves what a server that died while it sent a write of 5 credits would.
func interruptedWrite(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(admitAndLeave(ts.MkAbs(args[0]), args[1], args[2]))
}

func admitAndLeave(dataDir, id, note string) error {
	store, err := ledger.Open(context.Background(), dataDir, "")
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.RegisterReplica(); err != nil {
		return err
	}
	keys, err := store.ListKeys("acme")
	if err != nil {
		return err
	}
	access, err := store.GetOrgSettings("acme")
	if err != nil {
		return err
	}
	key := keys[0]
	return store.Admit(ledger.Admission{
		CallID: id, Org: key.Org, Caller: key.ID, Connection: key.ID, Tool: "recordPayment", Access: access,
		Credits: money.FromInt(5), Location: time.UTC, Pending: []byte("{}"),
		Intent: audit.Record{
			Time: time.Now(), Kind: audit.Intent, CallID: id, Org: key.Org, Caller: key.ID, CallerName: key.Name, Tool: "recordPayment",
			Details: map[string]any{"args": map[string]any{"note": note}},
		},
	})
}
