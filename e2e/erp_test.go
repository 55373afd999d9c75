package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// faultInjectingProxy stands in front of an ERP. It notes each request, and lets a test spoil some.
type faultInjectingProxy struct {
	url string

	mutex    sync.Mutex
	requests []recordedRequest
	faults   map[string]fault
}

type recordedRequest struct {
	line, body string // line is the method and the URI
	header     http.Header
}

// fault answers a request in the ERP's place. It may pass it on to the ERP.
type fault func(w http.ResponseWriter, r *http.Request, erp http.Handler)

func newFaultInjectingProxy(t *testing.T, erp http.Handler) *faultInjectingProxy {
	p := &faultInjectingProxy{faults: map[string]fault{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		p.mutex.Lock()
		p.requests = append(p.requests, recordedRequest{r.Method + " " + r.RequestURI, string(body), r.Header})
		injectedFault := p.faults[r.Method+" "+r.URL.Path]
		p.mutex.Unlock()
		if injectedFault != nil {
			injectedFault(w, r, erp)
		} else {
			erp.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// injectFault sets the fault for a method and path. Nil ends it.
func (p *faultInjectingProxy) injectFault(route string, injectedFault fault) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.faults[route] = injectedFault
}

// listRequests is the requests whose line starts with prefix.
func (p *faultInjectingProxy) listRequests(prefix string) []recordedRequest {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r recordedRequest) bool { return !strings.HasPrefix(r.line, prefix) })
}

func (p *faultInjectingProxy) countWrites() int {
	return len(p.listRequests("")) - len(p.listRequests("GET "))
}

func dropResponse(_ http.ResponseWriter, r *http.Request, erp http.Handler) {
	erp.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func dropRequest(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func respondWith(status int, contentType, body string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// holdRequest keeps the route's next request from the ERP until release, and says on arrived that it has come.
func (p *faultInjectingProxy) holdRequest(t *testing.T, route string) (arrived <-chan struct{}, release func()) {
	came, released := make(chan struct{}), make(chan struct{})
	first := sync.OnceFunc(func() { p.injectFault(route, nil); close(came) })
	p.injectFault(route, func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		first()
		<-released
		erp.ServeHTTP(w, r)
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return came, release
}

// erpFixture is a running site on the sample ERP, with acme open and a clerk's key.
type erpFixture struct {
	*testServer
	erp    *faultInjectingProxy
	direct *sampleerp.ERP // behind the tap
	clerk  *agent
}

// setup is what a test adds to the usual shop.
type setup struct {
	policy  string // rules, without the package line
	config  string // top-level keys
	adapter string // in place of the sample's
	erp     string // keys of the ERP, as "key: value,"
	files   map[string]string
}

func (u setup) configText(erpURL string) string {
	adapter := "sample"
	if u.adapter != "" {
		adapter = "adapter.yaml"
	}
	text := `listen: 127.0.0.1:0
policies: policies
erps:
  sample: {` + u.erp + ` adapter: ` + adapter + `, url: "` + erpURL + `", secrets: {api_key: sample-erp-key}}
orgs:
  acme: {name: Acme Works, erp: sample, vars: {company: 1}}
  globex: {erp: sample, vars: {company: 2}}
roles:
  viewer: {grants: [contact.read, product.read, invoice.read, deal.read]}
  clerk:
    inherits: [viewer]
    grants: [invoice.create, invoice.approve, invoice.send, payment.record, stock.reserve, deal.move]
  controller: {inherits: [clerk], grants: [call.repeat]}
` + u.config + "\n"
	if !strings.Contains(u.config, "rate_limits") {
		text += "rate_limits: {connection: {per_second: 100000, burst: 100000}, caller: {per_second: 100000, burst: 100000}}\n"
	}
	return text
}

const policyFile = "policies/company.rego"

func buildPolicy(text string) string { return "package countersign\n\n" + text + "\n" }

// prepareERPFixture is newShop without a server.
func prepareERPFixture(t *testing.T, u setup) *erpFixture {
	t.Helper()
	erp := sampleerp.New()
	s := &erpFixture{erp: newFaultInjectingProxy(t, erp), direct: erp}
	files := map[string]string{"countersign.yaml": u.configText(s.erp.url), policyFile: buildPolicy(u.policy), "adapter.yaml": cmp.Or(u.adapter, "#")}
	maps.Copy(files, u.files)
	s.testServer = newTestServer(t, files)
	s.enableOrgAccess("acme")
	s.clerk = s.newAgent("acme", "clerk", "clerk")
	return s
}

func newERPFixture(t *testing.T, u setup) *erpFixture {
	t.Helper()
	t.Parallel()
	s := prepareERPFixture(t, u)
	s.start()
	return s
}

func (s *erpFixture) readBooks() sampleerp.Dataset { return s.direct.Snapshot() }

// readPayments counts what was booked beyond the ERP's first records.
func (s *erpFixture) readPayments() int {
	return len(s.readBooks().Payments) - len(sampleerp.New().Snapshot().Payments)
}

// paymentBudget lets each customer's payments come to 1,000 in 24 hours.
const paymentBudget = `
charge contains {"budget": concat(":", ["payments", input.facts.customer]), "amount": input.args.amount,
	"unit": input.facts.currency, "limit": 1000, "per": "24h"} if input.tool.name == "recordPayment"
`

// getBudgetUsed is what get_budget says of the budget whose name starts with prefix.
func (a *agent) getBudgetUsed(prefix string) string {
	a.t.Helper()
	var standing struct {
		Budgets []struct{ Budget, Used string }
	}
	_ = json.Unmarshal(a.call("get_budget", `{}`).assertOutcome("done").Result, &standing)
	for _, budget := range standing.Budgets {
		if strings.HasPrefix(budget.Budget, prefix) {
			used, err := money.Parse(budget.Used)
			testenv.RequireNoError(a.t, err)
			return used.Reduced().String()
		}
	}
	return "0"
}

// postToERP writes to the ERP as one of its own users would, around the proxy and the tap.
func (s *erpFixture) postToERP(path, body string) string {
	request, reply := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header = http.Header{"X-Api-Key": {sampleerp.APIKey}, "X-Company": {"1"}}
	s.direct.ServeHTTP(reply, request)
	return strings.TrimSpace(reply.Body.String())
}
