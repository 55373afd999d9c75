// Scripts times an empty script through a running proxy, with its audit record, and fails if it misses its target.
// The CPU time is that of the client, the server and its worker together.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy"
	"github.com/countersign-mcp/countersign/proxy/script"
)

const (
	target = 5 * time.Millisecond
	config = `
erps: {sample: {adapter: sample, url: "http://127.0.0.1:1", secrets: {api_key: unused}}}
orgs: {acme: {erp: sample, vars: {company: 1}}}
roles: {user: {}}
rate_limits: {connection: {per_second: 1000000, burst: 1000000}, caller: {per_second: 1000000, burst: 1000000}}
`
	emptyScript = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"execute","arguments":{"code":""}}}`
)

func main() {
	script.RunWorkerIfRequested()
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a library logs its routes there
	log.SetOutput(os.Stderr)
	runs := flag.Int("runs", 2000, "the scripts to time")
	flag.Parse()
	if *runs < 2 {
		log.Fatal("-runs must be at least 2")
	}
	elapsedTime, cpu, err := measure(*runs)
	if err != nil {
		log.Fatal(err)
	}
	first := elapsedTime[0]
	slices.Sort(elapsedTime)
	median := elapsedTime[len(elapsedTime)/2]
	fmt.Printf("%s/%s, %d CPUs, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Printf("| Scripts | Median | 99th percentile | CPU for each | The first, which starts a worker |\n|---|---|---|---|---|\n")
	fmt.Printf("| %d | %v | %v | %v | %v |\n", *runs, median, elapsedTime[len(elapsedTime)*99/100], cpu/time.Duration(*runs), first)
	if median > target {
		log.Fatalf("an empty script takes over %v", target)
	}
}

func measure(runs int) (elapsedTime []time.Duration, cpu time.Duration, err error) {
	dir, err := os.MkdirTemp("", "countersign-bench")
	if err != nil {
		return nil, 0, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "countersign.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, 0, err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	server, err := proxy.Open(ctx, path, zap.NewNop())
	if err != nil {
		return nil, 0, err
	}
	key, errKey := identity.CreateKey(server.Ledger(), "bench", ledger.Key{Org: "acme", Name: "bench", Roles: []string{"user"}})
	_, errOpen := server.Ledger().SetOrgSettings("bench", "acme", ledger.AccessChange{DefaultAccess: new(true)})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err = errors.Join(err, errKey, errOpen); err != nil {
		return nil, 0, err
	}
	served, before := make(chan error), cpuTime()
	go func() { served <- server.Serve(ctx, listener, http.NotFoundHandler()) }()
	for len(elapsedTime) < runs && err == nil {
		startedAt := time.Now()
		err = execute("http://"+listener.Addr().String()+"/mcp", key)
		elapsedTime = append(elapsedTime, time.Since(startedAt))
	}
	stop()
	err = errors.Join(err, <-served) // a worker's time counts once it has ended
	return elapsedTime, cpuTime() - before, err
}

func execute(url, key string) error {
	request, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(emptyScript))
	request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(body), `"structuredContent":{"result":null`) {
		err = fmt.Errorf("the script failed: %s", body)
	}
	return err
}

func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // both are valid
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
