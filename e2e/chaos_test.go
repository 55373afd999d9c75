package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

var (
	chaosWrites = flag.Int("storm.writes", 400, "writes in TestAStormOfFaults")
	chaosSeed   = flag.Uint64("storm.seed", 1, "its seed")
)

var chaosRoutes = []string{"POST /invoices", "POST /payments", "GET /invoices", "GET /payments"}

var chaosSetup = setup{erp: "timeout: 1s, max_concurrent: 64,", policy: `
amount := input.args.amount if input.tool.name == "recordPayment"
amount := input.facts.net if input.tool.name == "createInvoice"
charge contains {"budget": "all", "amount": amount, "unit": "EUR", "limit": 1000000000000, "per": "30d"}`}

type chaosFixture struct {
	*erpFixture
	toPay sync.Map // a group of writes to the function that gives its invoice
}

// TestStormOfFaults makes writes under dropped replies, time-outs, racing retries and kills,
// then compares the ledger with the ERP's own books. The seed fixes the faults, though not the interleaving.
func TestStormOfFaults(t *testing.T) {
	const workers, killEvery = 16, 130
	s := &chaosFixture{erpFixture: newERPFixture(t, chaosSetup)}
	var late sync.WaitGroup
	storm := faultsBySeed(&late)
	for _, route := range chaosRoutes {
		s.erp.injectFault(route, storm)
	}

	var next atomic.Int64
	var agents sync.WaitGroup
	kills := make(chan struct{}, *chaosWrites)
	toldDone := make([]atomic.Bool, *chaosWrites+1)
	for range workers {
		agents.Go(func() {
			for n := int(next.Add(1)); n <= *chaosWrites; n = int(next.Add(1)) {
				if n%killEvery == 0 {
					kills <- struct{}{}
				}
				s.writeWithRetries(n, &toldDone[n])
			}
		})
	}
	go func() { agents.Wait(); close(kills) }()
	for range kills {
		s.kill()
		s.start()
	}
	late.Wait()
	for _, route := range []string{"GET /invoices", "GET /payments"} {
		s.erp.injectFault(route, nil)
	}
	s.kill()
	s.start()
	s.compareWithERP(toldDone)
}

func faultsBySeed(late *sync.WaitGroup) fault {
	var drawn atomic.Uint64
	return func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		switch roll := rand.New(rand.NewPCG(*chaosSeed, drawn.Add(1))).IntN(100); {
		case roll < 8:
			dropResponse(w, r, erp)
		case roll < 10:
			dropRequest(w, r, erp)
		case roll < 13:
			erp.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		case roll < 16:
			w.WriteHeader(http.StatusTooManyRequests)
		case roll < 18: // booked after the proxy has given up, and has looked in vain
			late.Add(1)
			defer late.Done()
			time.Sleep(1300 * time.Millisecond)
			erp.ServeHTTP(w, r)
		default:
			erp.ServeHTTP(w, r)
		}
	}
}

// Write n has an amount of its own, by which the books show it.
func amountOf(n int) string { return fmt.Sprintf("%d.%02d", n/100, n%100) }

// writeWithRetries acts as a careless model: it races its own retries, with the same key and with fresh ones.
func (s *chaosFixture) writeWithRetries(n int, toldDone *atomic.Bool) {
	random := rand.New(rand.NewPCG(*chaosSeed+1, uint64(n)))
	attempt := func(tool, arguments, key string) (result *reply) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if actual, err := s.clerk.send(callBody(tool, fmt.Sprintf(`{%s,"idempotency_key":"%d-%s"}`, arguments, n, key))); err == nil {
				if result, err = s.clerk.parseReply(actual.Result); err == nil {
					return result
				}
			}
		}
		s.t.Errorf("write %d got no answer", n)
		return &reply{IsError: true}
	}
	tool, arguments := "createInvoice", fmt.Sprintf(`"customer":"1","lines":[{"product":"1","quantity":1,"price":%q}]`, amountOf(n))
	if invoice := s.pickUnpaidInvoice(n); invoice != "" {
		tool, arguments = "recordPayment", fmt.Sprintf(`"invoice":%q,"amount":%q`, invoice, amountOf(n))
	}
	for round := 0; round < 3 && !toldDone.Load(); round++ {
		var racers sync.WaitGroup
		for racer := range 1 + random.IntN(3) {
			key := []string{"first", fmt.Sprint(round, racer)}[random.IntN(2)]
			racers.Go(func() {
				if attempt(tool, arguments, key).outcome() == "done" {
					toldDone.Store(true)
				}
			})
		}
		racers.Wait()
	}
}

// pickUnpaidInvoice makes every other write a payment, five to an invoice, so that they also meet on a resource.
func (s *chaosFixture) pickUnpaidInvoice(n int) string {
	if n%2 == 1 {
		return ""
	}
	invoice, _ := s.toPay.LoadOrStore(n/10, sync.OnceValue(func() string {
		id := s.postToERP("/invoices", `{"customer":1,"lines":[{"product":1,"quantity":1,"price":"100000"}]}`)
		s.postToERP("/invoices/"+id+"/validate", "")
		return id
	}))
	return invoice.(func() string)()
}

func (s *chaosFixture) compareWithERP(toldDone []atomic.Bool) {
	t := s.t
	booked, times := map[string]money.Decimal{}, map[string]int{}
	book := func(reference string, amount money.Decimal) {
		if len(reference) == 26 {
			booked[reference] = amount
			times[amount.Round(2).String()]++
		}
	}
	books := s.readBooks()
	for _, invoice := range books.Invoices {
		book(invoice.Reference, invoice.Net)
	}
	for _, payment := range books.Payments {
		book(payment.Reference, payment.Amount)
	}
	for n := 1; n < len(toldDone); n++ {
		if count := times[amountOf(n)]; count > 1 || count == 0 && toldDone[n].Load() {
			t.Errorf("write %d is in the books %d times", n, count)
		}
	}

	var states map[string]string
	waitUntil(t, "every booked write is known as done", func() bool {
		states = map[string]string{}
		for _, r := range s.readAuditRecords("intent", "call", "settlement") {
			if _, admitted := states[r.CallID]; admitted || r.Kind == "intent" {
				states[r.CallID] = r.Outcome
			}
		}
		for reference := range booked {
			if state, recorded := states[reference]; !recorded {
				t.Fatalf("write %s has no record", reference)
			} else if state != "done" {
				return false
			}
		}
		return true
	})
	var expected money.Decimal
	tally := map[string]int{}
	for _, intent := range s.readAuditRecords("intent") {
		amount, isBooked := booked[intent.CallID]
		state := states[intent.CallID]
		tally[state]++
		if state == "unknown" {
			var sent struct{ Amount, Net json.Number }
			testenv.RequireNoError(t, errors.Join(json.Unmarshal(intent.Args, &sent), json.Unmarshal(intent.Facts, &sent)))
			amount, _ = money.Parse(string(cmp.Or(sent.Amount, sent.Net)))
		} else if state == "done" && !isBooked {
			t.Errorf("call %s is done, and not in the books", intent.CallID)
		}
		expected = expected.Add(amount)
	}
	assertEqual(t, "the budget, against what is booked or unknown", s.clerk.getBudgetUsed("all"), expected.Reduced().String())
	s.mustRunCommand("audit", "verify")
	t.Logf("%d writes: %d booked; admitted calls %v; %d starts", len(toldDone)-1, len(booked), tally, len(s.readAuditRecords("reload")))
	if len(booked) < len(toldDone)/2 || tally["unknown"] == 0 || tally["not_sent"] == 0 {
		t.Error("the storm did not have the faults or the writes that it should")
	}
}
