package adapters_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
)

func withLimits(l adapters.Limits) func(*adapters.Settings) {
	return func(s *adapters.Settings) { s.Limits = l }
}

func TestOnlyReadsAreRetried(t *testing.T) {
	for name, c := range map[string]struct {
		reply    http.HandlerFunc
		attempts string
	}{
		"429": {respondWith(429, ""), "3"}, "502": {respondWith(502, ""), "3"}, "no reply": {dropConnection, "3"},
		"500": {respondWith(500, ""), "1"}, "400": {respondWith(400, ""), "1"}, "a long wait": {respondWith(429, "", "Retry-After", "60"), "1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for effect, expected := range map[string]string{"read": c.attempts, "write": "1"} {
				f := startFixture(t, buildToolYAML(effect, postStep), withLimits(adapters.Limits{}))
				f.setRoute("POST /a", c.reply)
				f.CallTool("run", `{}`)
				f.AssertEqual(len(f.takeRequests()), expected)
			}
		})
	}
}

func TestReadHonorsRetryAfter(t *testing.T) {
	t.Parallel()
	f := startFixture(t, buildToolYAML("read", postStep), withLimits(adapters.Limits{}))
	f.setRoute("POST /a", respondWith(503, "", "Retry-After", "1"), respondOK(`7`))
	startTime := time.Now()
	f.AssertSucceeds("run", `{}`, "7")
	if time.Since(startTime) < time.Second {
		t.Errorf("it waited %s", time.Since(startTime))
	}
}

func TestPauseThrottlesOneOrganisationAndSurvivesReload(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep))
	f.setRoute("POST /a", respondWith(429, "", "Retry-After", "6000"), respondOK(`{}`))
	f.AssertFails("run", `{}`, adapters.Unavailable)
	f.reload()
	f.AssertEqual(f.AssertFails("run", `{}`, adapters.Busy, "pause").Failure.RetryAfter.Round(time.Minute).String(), "5m0s")
	f.assertRequests("POST /a 1")
	f.Org.ID = "other"
	f.AssertSucceeds("run", `{}`)
}

func TestBreakerOpensWhenTheERPIsDown(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep), withLimits(adapters.Limits{BreakerFailures: 2, BreakerPause: time.Hour}))
	f.setRoute("POST /a", respondWith(503, `{"error":"bad filter"}`), respondWith(503, `{"error":"bad filter"}`), respondWith(500, ""), respondWith(502, "<html>"), dropConnection, respondOK(`{}`))
	for range 5 {
		f.AssertFails("run", `{}`, adapters.Unknown)
	}
	f.takeRequests()
	f.reload()
	f.AssertEqual(f.AssertFails("run", `{}`, adapters.Unavailable, "stopped answering").Failure.RetryAfter.String(), "1h0m0s")
	f.assertRequests()

	f.reload(withLimits(adapters.Limits{BreakerFailures: 1, BreakerPause: time.Millisecond}))
	f.setRoute("POST /a", dropConnection, respondOK(`{}`))
	f.AssertFails("run", `{}`, adapters.Unknown)
	time.Sleep(2 * time.Millisecond)
	f.AssertSucceeds("run", `{}`)
}

func TestBreakerDoesNotInterruptAMultiStepWrite(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps: [{name: a, request: POST /a}, {name: b, request: POST /b}]
result: '{}'`), withLimits(adapters.Limits{BreakerFailures: 1, BreakerPause: time.Hour}))
	f.setRoute("POST /a", func(http.ResponseWriter, *http.Request) { f.CallTool("run", `{}`) }, dropConnection)
	f.AssertSucceeds("run", `{}`)
	f.AssertFails("run", `{}`, adapters.Unavailable, "stopped answering")
	f.assertRequests("POST /a", "POST /a", "POST /b")
}

func TestTheAdaptersLimitCountsRequestsFromBeforeAReload(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep)+"max_concurrent: 1", withLimits(adapters.Limits{MaxWait: time.Millisecond}))
	arrived, release := make(chan struct{}), make(chan struct{})
	f.setRoute("POST /a", func(http.ResponseWriter, *http.Request) { close(arrived); <-release }, respondOK(`{}`))
	var first sync.WaitGroup
	first.Go(func() { f.CallTool("run", `{}`) })
	defer first.Wait()
	defer close(release)
	<-arrived
	f.reload()
	f.AssertFails("run", `{}`, adapters.Busy, "too many")
	f.assertRequests("POST /a 1")
	f.reload(withLimits(adapters.Limits{MaxConcurrent: 2}))
	f.AssertSucceeds("run", `{}`)
}
