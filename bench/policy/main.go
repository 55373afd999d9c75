// Policy measures the CPU time of one decision, and fails if it misses its target.
// CPU time counts the garbage collector, and not the time that other programs take.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

const (
	rounds          = 5
	maxDecisionTime = 100 * time.Microsecond
	maxRatio        = 2 // with a thousand rules more
)

func main() {
	calls := flag.Int("calls", 10_000, "the decisions in each round")
	profile := flag.String("profile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if err := run(max(*calls, 1), *profile); err != nil {
		log.Fatal(err)
	}
}

func run(calls int, profile string) (missed error) {
	defer runtime.KeepAlive(make([]byte, 32<<20)) // as serve sets aside
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s/%s, %d CPUs, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Print("| Policy and call | µs of CPU: lowest, median, highest | A caller's first call of a tool, µs | Load, ms |\n|---|---|---|---|\n")
	var pack time.Duration
	err := forEachScenario(func(s *scenario) error {
		var costs [rounds]time.Duration
		first, err := s.measureCost(len(s.tools))
		for i := 0; i < rounds && err == nil; i++ {
			costs[i], err = s.measureCost(calls)
		}
		if err != nil {
			return err
		}
		slices.Sort(costs[:])
		micros, median := func(d time.Duration) float64 { return d.Seconds() * 1e6 }, costs[rounds/2]
		fmt.Printf("| %s | %.1f, %.1f, %.1f | %.0f | %d |\n", s.name, micros(costs[0]), micros(median), micros(costs[rounds-1]), micros(first), s.loading.Milliseconds())
		maximum := maxDecisionTime
		if s.large {
			maximum = maxRatio * pack
		} else {
			pack = max(pack, median)
		}
		if median >= maximum {
			missed = errors.Join(missed, fmt.Errorf("%s takes %s, and should take under %s", s.name, median, maximum))
		}
		return nil
	})
	return errors.Join(err, missed)
}

func (s *scenario) measureCost(calls int) (_ time.Duration, err error) {
	before := cpuTime()
	for n := 0; n < calls && err == nil; n++ {
		err = s.decide(n)
	}
	return (cpuTime() - before) / time.Duration(calls), err
}

// decide does all that the proxy asks of policy for one call, and checks the answer.
func (s *scenario) decide(n int) error {
	subject, err := s.policy.NewSubject(s.caller)
	if err != nil {
		return err
	}
	j := subject.Evaluate(s.tools[n%len(s.tools)], &s.call, nil)
	if j.Effect != s.verdict || len(j.Spends) < s.spends {
		return fmt.Errorf("got %s with %d charges: %v", j.Effect, len(j.Spends), j.Reasons())
	}
	return nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
