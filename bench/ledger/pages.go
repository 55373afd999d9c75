package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	maxPageLatency = 200 * time.Millisecond
	visits         = 21
	inOrg          = "/orgs/acme"
)

// probe is a page, and a text that shows that it did its work. With follow, it is the first such link on that page.
type probe struct{ name, path, follow, holds string }

func probes(calls int) []probe {
	day := func(ahead int) string { return time.Now().UTC().AddDate(0, 0, ahead).Format(time.DateOnly) }
	const activity, nothing = inOrg + "/activity", "Nothing matches"
	return []probe{
		{"Approvals", "/approvals", "", "The invoice is above 5,000."},
		{"An approval", "/approvals", "/approvals/", "12,100.00"},
		{"Activity", activity, "", "Asked for approval"},
		{"Activity, halfway back", fmt.Sprint(activity, "?before=", calls), "", "Record a payment"},
		{"Activity, every filter matching", activity + "?kind=call&tool=recordPayment&caller=bench&outcome=done&from=" + day(-30) + "&to=" + day(1), "", "Record a payment"},
		{"Activity, no such caller", activity + "?caller=nobody", "", nothing},
		{"Activity, no such tool", activity + "?tool=moveDeal", "", nothing},
		{"Activity, no such outcome", activity + "?outcome=denied", "", nothing},
		{"Activity, no such dates", activity + "?from=2001-01-01&to=2001-12-31", "", nothing},
		{"Activity, all filters matching but the last", activity + "?kind=call&tool=recordPayment&caller=nobody&outcome=done&from=" + day(-30) + "&to=" + day(1), "", nothing},
		{"A call", activity + "?kind=call", inOrg + "/calls/", "605.00"},
		{"To settle", inOrg + "/unsettled", "", "Partly written"},
		{"A write to settle", inOrg + "/unsettled", inOrg + "/unsettled/", "605.00"},
		{"Budgets", inOrg + "/budgets", "", "Highest"},
		{"Budgets, 90 days", inOrg + "/budgets?days=90", "", "Highest"},
		{"Credits", inOrg + "/credits", "", "Balance"},
		{"Policy matrix", inOrg + "/matrix", "", "recordPayment"},
		{"Policy matrix, by person", inOrg + "/matrix?by=person", "", "recordPayment"},
		{"Shadow policy", inOrg + "/shadow", "", "No difference"},
		{"People", inOrg + "/people", "", "clerk100@example.com"},
		{"People, no such name", inOrg + "/people?q=nobody", "", "Nobody"},
		{"A person", inOrg + "/people", inOrg + "/people/", "Effective access"},
		{"Keys", inOrg + "/keys", "", "Revoke"},
		{"Switches", inOrg + "/switches", "", "Save"},
		{"Connect", "/connect", "", "/mcp"},
		{"Your account", "/", "", "Connections"},
	}
}

// runPages times each page of the built binary over HTTP, as a signed-in administrator.
func runPages(ctx context.Context, calls int, dir string) (missed error) {
	if dir == "" {
		var err error
		if dir, err = os.MkdirTemp("", "countersign-bench"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if err := fillSite(ctx, dir, calls); err != nil {
		return err
	}
	b, stop, err := serveSite(ctx, dir)
	if err != nil {
		return err
	}
	defer stop()
	fmt.Printf("%s/%s, %d CPUs, %s, %d calls, %d visits of each page\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), calls, visits)
	fmt.Print("| Page | First, ms | Median, ms | Slowest, ms |\n|---|---|---|---|\n")
	for _, p := range probes(calls) {
		times, err := b.measure(p)
		if err != nil {
			return err
		}
		first := times[0]
		slices.Sort(times)
		ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
		fmt.Printf("| %s | %.1f | %.1f | %.1f |\n", p.name, ms(first), ms(times[visits/2]), ms(times[visits-1]))
		if times[visits-1] > maxPageLatency {
			missed = errors.Join(missed, fmt.Errorf("%s took over %s", p.name, maxPageLatency))
		}
	}
	return missed
}

func (b browser) measure(p probe) (times []time.Duration, err error) {
	if p.follow != "" {
		body, _, err := b.get(p.path)
		if err != nil {
			return nil, err
		}
		p.path = regexp.MustCompile(p.follow + `\w+`).FindString(body)
		if p.path == "" {
			return nil, fmt.Errorf("no link leads to the page %q", p.name)
		}
	}
	for range visits {
		body, elapsedTime, err := b.get(p.path)
		if err != nil {
			return nil, err
		}
		if !strings.Contains(body, p.holds) {
			return nil, fmt.Errorf("%s lacks %q", p.path, p.holds)
		}
		times = append(times, elapsedTime)
	}
	return times, nil
}
