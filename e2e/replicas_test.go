package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

var faultRounds = flag.Int("faults.rounds", 1, "times that TestThreeReplicasUnderFaults goes through its faults")

// tightBudgets lets through four of the ten payments among each twenty writes, so that some budget is always running out.
const tightBudgets = `
charge contains {"budget": sprintf("tight:%v", [floor(amount * 5)]), "amount": 1, "unit": "calls", "limit": 4, "per": "24h"} if {
	input.tool.name == "recordPayment"
}`

// cluster is three replicas behind a balancer, with agents that write all the time.
type cluster struct {
	*chaosFixture
	replicas []*testServer
	postgres *testservers.Postgres
	valkey   *testservers.Valkey
	spoil    fault
	stall    sync.RWMutex // the ERP takes no write while it is locked
	stalled  atomic.Int64
	done     atomic.Int64
}

// TestThreeReplicasUnderFaults adds faults of the replicas and their servers to those of the storm, and judges by the ERP's own books.
func TestThreeReplicasUnderFaults(t *testing.T) {
	var late sync.WaitGroup
	c := newCluster(t, &late)
	var next atomic.Int64
	var ended atomic.Bool
	var agents sync.WaitGroup
	toldDone := make([]atomic.Bool, 1<<22)
	for range 12 {
		agents.Go(func() {
			for !ended.Load() {
				n := int(next.Add(1))
				c.writeWithRetries(n, &toldDone[n])
				if toldDone[n].Load() {
					c.done.Add(1)
				}
			}
		})
	}
	stop := func() { ended.Store(true); agents.Wait() }
	defer stop()
	startedAt := time.Now()
	for round := range *faultRounds {
		for _, fault := range []func(round int){c.killInMidWrite, c.crashPostgres, c.stopValkey, c.stallERP, c.rollRestart, c.revoke} {
			c.awaitWrites()
			fault(round)
		}
	}
	c.awaitWrites()
	stop()
	late.Wait()
	for _, route := range []string{"GET /invoices", "GET /payments"} {
		c.erp.injectFault(route, nil)
	}
	c.rollRestart(0) // ends the back-off of the searches
	c.compareWithERP(toldDone[:next.Load()+1])
	c.checkTightBudgets()
	t.Logf("%d rounds of faults took %s", *faultRounds, time.Since(startedAt).Round(time.Second))
}

func newCluster(t *testing.T, late *sync.WaitGroup) *cluster {
	postgres, err := testservers.StartPostgres()
	testservers.RequireInstalled(t, err)
	t.Cleanup(postgres.Close)
	database, err := postgres.NewDatabase()
	testenv.RequireNoError(t, err)
	c := &cluster{postgres: postgres, valkey: testservers.StartValkey(t)}
	u := chaosSetup
	u.policy, u.config = u.policy+tightBudgets, fmt.Sprintf("database: %s\nredis: %s", database, c.valkey.URL)
	c.chaosFixture = &chaosFixture{erpFixture: prepareERPFixture(t, u)}
	c.replicas = []*testServer{c.newReplica(), c.newReplica(), c.newReplica()}
	c.balanced = c.replicas

	storm := faultsBySeed(late)
	c.spoil = func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		if r.Method == http.MethodPost {
			c.stalled.Add(1)
			c.stall.RLock()
			c.stalled.Add(-1)
			c.stall.RUnlock()
		}
		storm(w, r, erp)
	}
	for _, route := range chaosRoutes {
		c.erp.injectFault(route, c.spoil)
	}
	return c
}

func (c *cluster) awaitWrites() {
	goal := c.done.Load() + 30
	waitUntil(c.t, "writes go on", func() bool { return c.done.Load() >= goal })
}

func (c *cluster) newAgentFor(replica *testServer) *agent {
	return &agent{testServer: replica, key: c.clerk.key}
}

// killInMidWrite takes the leader first. The others must settle what it leaves.
func (c *cluster) killInMidWrite(round int) {
	victim, price := c.replicas[round%3], fmt.Sprint(90_000+round, ".55")
	c.erp.injectFault("POST /invoices", func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte(price)) {
			c.spoil(w, r, erp)
			return
		}
		erp.ServeHTTP(httptest.NewRecorder(), r)
		victim.kill()
	})
	if actual, err := c.newAgentFor(victim).send(callBody("createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":1,"price":`+price+`}]}`)); err == nil {
		c.t.Fatalf("the replica lived to answer %s", actual.body)
	}
	c.awaitWrites()
	invoices := c.readBooks().Invoices
	id := invoices[slices.IndexFunc(invoices, func(i sampleerp.Invoice) bool { return strings.HasPrefix(i.Net.String(), price) })].Reference
	waitUntil(c.t, "the others find its write", func() bool {
		time.Sleep(500 * time.Millisecond)
		return strings.Contains(c.mustRunCommand("audit", "search", "--call", id, "--format", "json"), "call.recovered")
	})
	victim.start()
}

func (c *cluster) crashPostgres(int) {
	c.postgres.Crash()
	for _, replica := range c.replicas {
		asked := time.Now()
		actual := c.newAgentFor(replica).post(callBody("getInvoice", `{"id":"2"}`))
		assertEqual(c.t, "while the database is away", actual.status, http.StatusServiceUnavailable)
		assertContains(c.t, actual.body, "cannot read its ledger")
		if time.Since(asked) > 5*time.Second {
			c.t.Errorf("the refusal took %s", time.Since(asked))
		}
	}
	time.Sleep(2 * time.Second)
	testenv.RequireNoError(c.t, c.postgres.Start())
}

func (c *cluster) stopValkey(int) {
	afterwards := func(outputText string, act func()) {
		before := make([]int, len(c.replicas))
		for i, replica := range c.replicas {
			before[i] = len(replica.log.String())
		}
		act()
		for i, replica := range c.replicas {
			waitUntil(c.t, "each replica says that "+outputText, func() bool { return strings.Contains(replica.log.String()[before[i]:], outputText) })
		}
	}
	afterwards("redis is away", c.valkey.Crash)
	c.awaitWrites()
	afterwards("redis is back", func() { testenv.RequireNoError(c.t, c.valkey.Start()) })
}

// stallERP outlasts the time-out, and then books what has waited.
func (c *cluster) stallERP(int) {
	c.stall.Lock()
	defer c.stall.Unlock()
	waitUntil(c.t, "writes wait", func() bool { return c.stalled.Load() >= 3 })
	time.Sleep(2 * time.Second)
}

func (c *cluster) rollRestart(int) {
	for _, replica := range c.replicas {
		replica.stop()
		replica.start()
	}
}

func (c *cluster) revoke(round int) {
	name := fmt.Sprint("leaver-", round)
	key := c.newAgent("acme", "clerk", name).key
	expected := func(status int) {
		for _, replica := range c.replicas {
			assertEqual(c.t, "the key on each replica", (&agent{testServer: replica, key: key}).status(), status)
		}
	}
	expected(http.StatusOK)
	c.mustRunCommand("key", "revoke", "--org", "acme", "--name", name)
	expected(http.StatusUnauthorized)
}

func (c *cluster) checkTightBudgets() {
	paid, full := map[int]int{}, 0
	for _, payment := range c.readBooks().Payments {
		if amount, _ := json.Number(payment.Amount.String()).Float64(); len(payment.Reference) == 26 {
			paid[int(amount*100+0.5)/20]++
		}
	}
	for budget, count := range paid {
		if count > 4 {
			c.t.Errorf("the books have %d payments under the budget tight:%d", count, budget)
		} else if count == 4 {
			full++
		}
	}
	c.t.Logf("%d of %d tight budgets were used up", full, len(paid))
	if full == 0 {
		c.t.Error("no budget ran out")
	}
}
