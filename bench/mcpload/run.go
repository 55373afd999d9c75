package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

type options struct {
	target             *url.URL
	token, protocol    string
	work, expect       string
	tool, arguments    string
	flood              bool
	connections, calls int
	pid                int
	padding            []byte // a member of _meta
	notesBusy          bool
	runStarted         int64
	sequence           atomic.Int64
}

func run(args []string) error {
	o := &options{runStarted: time.Now().UnixMilli()}
	flags := flag.NewFlagSet("run", flag.ExitOnError)
	target := flags.String("url", "", "MCP endpoint, on loopback")
	flags.StringVar(&o.token, "token", "", "bearer token; several, separated by commas, are shared out among the connections")
	flags.StringVar(&o.protocol, "protocol", stateless, "protocol revision; older ones get a handshake")
	flags.StringVar(&o.work, "work", "read", "read (getInvoice), write (createInvoice), list (every page of tools/list) or call")
	flags.StringVar(&o.tool, "tool", "", "for call: the tool, whose result must echo $id")
	flags.StringVar(&o.arguments, "arguments", "{}", "for call: its arguments, in which $id is new each time")
	flags.BoolVar(&o.flood, "flood", false, "go on whatever the replies say")
	flags.StringVar(&o.expect, "expect", "getInvoice", "text that a list reply must contain")
	flags.IntVar(&o.connections, "c", 32, "connections")
	flags.IntVar(&o.calls, "n", 20000, "measured calls; a tenth as many warm up first")
	flags.IntVar(&o.pid, "pid", 0, "server's process id, for its CPU time and peak memory")
	_ = flags.Parse(args)

	var err error
	if o.target, err = onLoopback(*target); err != nil {
		return err
	}
	if o.connections < 1 || o.calls < 1 {
		return errors.New("-c and -n must be 1 or more")
	}
	clients := make([]*client, o.connections)
	tokens := strings.Split(o.token, ",")
	for i := range clients {
		if clients[i], err = connect(o, tokens[i%len(tokens)]); err != nil {
			return err
		}
	}
	if _, err := runCalls(clients, max(o.calls/10, 1)); err != nil {
		return err
	}
	cpuBefore, start := cpuSeconds(o.pid), time.Now()
	latencies, err := runCalls(clients, o.calls)
	if err != nil {
		return err
	}
	wall, cpu := time.Since(start).Seconds(), cpuSeconds(o.pid)-cpuBefore
	slices.Sort(latencies)
	n := len(latencies)
	fmt.Printf(`{"work":%q,"connections":%d,"calls":%d,"calls_per_s":%.0f,"p50_us":%d,"p99_us":%d,"cpu_us_per_call":%.0f,"peak_rss_mb":%d}`+"\n",
		o.work, o.connections, n, float64(n)/wall, latencies[n/2].Microseconds(), latencies[n*99/100].Microseconds(),
		cpu*1e6/float64(n), peakRSS(o.pid)>>10)
	return nil
}

func onLoopback(address string) (*url.URL, error) {
	target, err := url.Parse(address)
	if err == nil && !net.ParseIP(target.Hostname()).IsLoopback() {
		err = errors.New("-url must name a loopback address, such as http://127.0.0.1:8080/mcp")
	}
	return target, err
}

// runCalls shares the calls among the clients and returns each call's latency.
func runCalls(clients []*client, calls int) ([]time.Duration, error) {
	latencies := make([]time.Duration, calls)
	errs := make([]error, len(clients))
	var next atomic.Int64
	var group sync.WaitGroup
	for i, c := range clients {
		group.Go(func() {
			for k := next.Add(1); k <= int64(calls) && errs[i] == nil; k = next.Add(1) {
				start := time.Now()
				errs[i] = c.call()
				latencies[k-1] = time.Since(start)
			}
		})
	}
	group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return nil, errs[i]
	}
	return latencies, nil
}
