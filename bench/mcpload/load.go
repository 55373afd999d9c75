package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// paddings make a request large. Objects cost a parser the most memory for their text.
var paddings = map[string]string{
	"none":    "",
	"text":    `"example.com/padding":"` + strings.Repeat("a", 1<<20) + `",`,
	"objects": `"example.com/padding":[` + strings.Repeat(`{"a":0},`, 1<<17) + `0],`,
}

// generateLoad calls for a time, and takes busy for an answer: that client then waits for about the second that it is told to.
func generateLoad(args []string) (err error) {
	o := options{runStarted: time.Now().UnixMilli(), protocol: stateless, expect: "getInvoice", notesBusy: true}
	flags := flag.NewFlagSet("press", flag.ExitOnError)
	target := flags.String("url", "", "MCP endpoint, on loopback")
	token := flags.String("token", "", "bearer token")
	works := flags.String("work", "read,write", "kinds of work, which are shared out among the connections")
	pad := flags.String("pad", "none", "what to add to each request, 1 MiB of it: none, text or objects")
	connections := flags.Int("c", 32, "connections")
	length := flags.Duration("for", 10*time.Second, "time until the last call starts")
	pause := flags.Duration("pause", 0, "time between one connection's calls")
	flags.IntVar(&o.pid, "pid", 0, "server's process id, for its peak memory")
	_ = flags.Parse(args)
	if o.target, err = onLoopback(*target); err != nil {
		return err
	}
	padding, existing := paddings[*pad]
	o.padding = []byte(padding)
	if !existing {
		return fmt.Errorf("unknown -pad %q; use none, text or objects", *pad)
	}

	var mutex sync.Mutex
	var done, busy []time.Duration
	ctx, cancel := context.WithTimeout(context.Background(), *length)
	defer cancel()
	clients, ctx := errgroup.WithContext(ctx)
	kinds := strings.Split(*works, ",")
	for i := range *connections {
		c := &client{options: &o, bearer: *token, work: kinds[i%len(kinds)]}
		clients.Go(func() error {
			for ctx.Err() == nil {
				start, into, wait := time.Now(), &done, *pause
				if err := c.call(); errors.Is(err, errBusy) {
					into, wait = &busy, time.Second+rand.N(time.Second)
				} else if err != nil {
					return err
				}
				mutex.Lock()
				*into = append(*into, time.Since(start))
				mutex.Unlock()
				time.Sleep(wait)
			}
			return nil
		})
	}
	if err := clients.Wait(); err != nil {
		return err
	}
	fmt.Printf(`{"done":%d,"busy":%d,"done_p50_ms":%d,"busy_p50_ms":%d,"busy_p99_ms":%d,"peak_rss_mb":%d}`+"\n",
		len(done), len(busy), percentile(done, 50), percentile(busy, 50), percentile(busy, 99), peakRSS(o.pid)>>10)
	return nil
}

func percentile(times []time.Duration, percent int) (milliseconds int64) {
	slices.Sort(times)
	if len(times) == 0 {
		return 0
	}
	return times[len(times)*percent/100].Milliseconds()
}
