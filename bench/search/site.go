package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/importer"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy"
)

// testServer is a proxy in this process, with a key that holds every imported tool. Its ERP is never called.
type testServer struct {
	url, key string
	tools    []string
	stop     func() error
}

func serve(ctx context.Context, dir, description string) (*testServer, error) {
	text, err := importer.ReadDescription(ctx, description, nil)
	if err != nil {
		return nil, err
	}
	imported, err := importer.Import(text, importer.Options{})
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "countersign.yaml")
	err = errors.Join(os.WriteFile(filepath.Join(dir, "adapter.yaml"), []byte(imported.Text), 0o600), os.WriteFile(path, configFor(imported.Adapter), 0o600))
	if err != nil {
		return nil, err
	}
	server, err := proxy.Open(ctx, path, zap.NewNop())
	if err != nil {
		return nil, err
	}
	_, errAccess := server.Ledger().SetOrgSettings("bench", "acme", ledger.AccessChange{DefaultAccess: new(true), DefaultSend: new(true)})
	key, errKey := identity.CreateKey(server.Ledger(), "bench", ledger.Key{Org: "acme", Name: "bench", Roles: []string{"all"}})
	listener, err := server.Listen()
	if err := errors.Join(errAccess, errKey, err); err != nil {
		return nil, errors.Join(err, server.Ledger().Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener, http.NotFoundHandler()) }()
	stop := func() error { cancel(); return <-served }
	return &testServer{server.Identity().BaseURL() + "/mcp", key, config.SortedKeys(imported.Adapter.Tools), stop}, nil
}

func configFor(adapter *adapters.Adapter) []byte {
	var grants []string
	for _, tool := range adapter.Tools {
		grants = append(grants, tool.Permission)
	}
	placeholders := func(names []string) []byte {
		values := map[string]any{}
		for _, name := range names {
			values[name] = "placeholder"
		}
		return jsonvalue.Encode(values)
	}
	return fmt.Appendf(nil, `listen: 127.0.0.1:0
agents: {compact: true}
erps: {imported: {adapter: adapter.yaml, url: "http://127.0.0.1:1", secrets: %s}}
orgs: {acme: {erp: imported, vars: %s}}
roles: {all: {grants: %s}}
rate_limits: {connection: &many {per_second: 100000, burst: 100000}, caller: *many}
`, placeholders(adapter.Secrets), placeholders(adapter.Vars), jsonvalue.Encode(grants))
}

func (s *testServer) search(words string) ([]byte, error) {
	return s.post("tools/call", map[string]any{"name": "search_tools", "arguments": map[string]any{"query": words}})
}

func (s *testServer) post(method string, params map[string]any) ([]byte, error) {
	message := jsonvalue.Encode(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	request, err := http.NewRequest(http.MethodPost, s.url, bytes.NewReader(message))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + s.key}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || bytes.HasPrefix(body, []byte(`{"error"`)) || bytes.Contains(body, []byte(`"isError":true`))) {
		err = fmt.Errorf("%s answered %s: %.400s", method, response.Status, body)
	}
	return body, err
}
