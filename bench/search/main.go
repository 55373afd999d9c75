// Search measures search_tools and the compact list on the tools imported from a description, and fails if one misses its target.
// Usage: go run ./bench/search DESCRIPTION bench/search/weclapp.tsv
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	maxSearchTime = 5 * time.Millisecond
	maxListBytes  = 8000
	rounds        = 10
)

type query struct {
	words   string
	right   []string // any of these tools
	heldOut bool
}

func main() {
	misses := flag.Bool("misses", false, "show the queries that miss, but for those that are held out")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("give an API description and a file of queries, such as bench/search/weclapp.tsv")
	}
	if err := run(context.Background(), flag.Arg(0), flag.Arg(1), *misses); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, description, queriesFile string, showMisses bool) (err error) {
	dir, err := os.MkdirTemp("", "countersign-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := serve(ctx, dir, description)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	queries, err := readQueries(queriesFile, s.tools)
	if err != nil {
		return err
	}
	list, err := s.post("tools/list", map[string]any{})
	if err != nil {
		return err
	}
	fmt.Printf("%d tools; a key's compact list has %d bytes\n", len(s.tools), len(list))
	if len(list) >= maxListBytes {
		err = fmt.Errorf("the list must be under %d bytes", maxListBytes)
	}
	return errors.Join(err, reportRanking(s, queries, showMisses), reportTime(s, queries))
}

func readQueries(path string, tools []string) (queries []query, _ error) {
	text, err := source.ReadText(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		words, names, _ := strings.Cut(line, "\t")
		right := strings.Fields(names)
		if len(right) == 0 || slices.ContainsFunc(right, func(name string) bool { return !slices.Contains(tools, name) }) {
			return nil, fmt.Errorf("%s: %q needs a tab, and then only tools that the description has", path, line)
		}
		queries = append(queries, query{words, right, len(queries)%2 == 1})
	}
	if len(queries) == 0 {
		return nil, fmt.Errorf("%s has no query", path)
	}
	return queries, nil
}

func reportRanking(s *testServer, queries []query, showMisses bool) error {
	type score struct{ asked, first, topFive int }
	var tuning, heldOut score
	var sizes []int
	for _, q := range queries {
		body, err := s.search(q.words)
		var reply struct {
			Result struct {
				StructuredContent struct{ Items []struct{ Name string } }
				Content           []struct{ Text string }
			}
		}
		if err := errors.Join(err, json.Unmarshal(body, &reply)); err != nil {
			return err
		}
		found, half := reply.Result.StructuredContent.Items, &tuning
		sizes = append(sizes, len(reply.Result.Content[0].Text))
		if q.heldOut {
			half = &heldOut
		}
		rank := slices.IndexFunc(found, func(tool struct{ Name string }) bool { return slices.Contains(q.right, tool.Name) })
		half.asked++
		if rank == 0 {
			half.first++
		}
		if rank >= 0 {
			half.topFive++
		} else if showMisses && !q.heldOut {
			fmt.Printf("missed %q: %v\n", q.words, found)
		}
	}
	const form = "%s: a right tool is in the top five for %d of %d queries, and first for %d\n"
	fmt.Printf(form, "for tuning", tuning.topFive, tuning.asked, tuning.first)
	fmt.Printf(form, "held out", heldOut.topFive, heldOut.asked, heldOut.first)
	slices.Sort(sizes)
	fmt.Printf("a result's text has %d bytes at the median, and %d at most\n", sizes[len(sizes)/2], sizes[len(sizes)-1])
	return nil
}

// reportTime counts the whole call, with its audit record, and the client's side of HTTP too.
func reportTime(s *testServer, queries []query) error {
	var waits []time.Duration
	before := cpuTime()
	for range rounds {
		for _, q := range queries {
			startedAt := time.Now()
			if _, err := s.search(q.words); err != nil {
				return err
			}
			waits = append(waits, time.Since(startedAt))
		}
	}
	each := (cpuTime() - before) / time.Duration(len(waits))
	slices.Sort(waits)
	fmt.Printf("a search takes %v of CPU, and %v on the clock at the median\n", each.Round(time.Microsecond), waits[len(waits)/2].Round(time.Microsecond))
	if each >= maxSearchTime {
		return fmt.Errorf("a search must take under %v", maxSearchTime)
	}
	return nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
