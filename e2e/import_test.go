package e2e

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// shell runs a script in the site's folder, with countersign on the path.
func (s *testServer) shell(script string) string {
	s.t.Helper()
	command := exec.Command("sh", "-euc", script)
	command.Dir, command.Env = s.dir, append(os.Environ(), "PATH="+filepath.Dir(binary())+":"+os.Getenv("PATH"))
	out, err := command.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return string(out)
}

func TestTenMinuteGuideEndsInACall(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		testenv.SkipIfUnavailable(t, "curl is not installed")
	}
	erp := httptest.NewServer(sampleerp.New())
	defer erp.Close()
	block := func(fence, proxy string) string {
		return strings.NewReplacer("http://127.0.0.1:18400", erp.URL, "127.0.0.1:8080", proxy).Replace(readDocExample(t, "docs/import.md", fence))
	}
	s := newTestServer(t, map[string]string{"countersign.yaml": block("yaml configuration", "127.0.0.1:0")})
	assertContains(t, s.shell(block("sh import", "")), "20 tools, 0 skipped", "api_key", "vars: company", "url: "+erp.URL)
	s.shell(block("sh key", "") + `printf %s "$KEY" > key`)
	s.start()
	reply := s.shell("KEY=$(cat key)\n" + block("sh call", s.host()))
	assertContains(t, reply, `"number":"INV-00003"`)
	assertNotContains(t, reply, "INV-00002")

	reader := &agent{testServer: s, key: readFile(t, filepath.Join(s.dir, "key"))}
	assertContains(t, reader.toolNames(), "listInvoices")
	assertNotContains(t, reader.toolNames(), "getInvoice", "createPayment")
	reader.call("createPayment", `{"invoice":"2","amount":"1.00"}`).assertOutcome("not_permitted")
}

// importAll imports a description, grants every tool, and serves it.
func importAll(t *testing.T, description, url, secrets string) *agent {
	t.Helper()
	s := newTestServer(t, nil)
	s.shell(fmt.Sprintf("countersign import '%s' --out erp.yaml", description))
	grants := regexp.MustCompile(`imported\.\S+`).FindAllString(readFile(t, filepath.Join(s.dir, "erp.yaml")), -1)
	s.writeFile("countersign.yaml", fmt.Sprintf(`{listen: "127.0.0.1:0", erps: {mine: {adapter: erp.yaml, url: %q, secrets: {%s}}},
  orgs: {acme: {erp: mine, vars: {company: 1}}}, roles: {all: {grants: [%s]}}}`, url, secrets, strings.Join(grants, ", ")))
	s.enableOrgAccess("acme")
	s.start()
	return s.newAgent("acme", "all", "all")
}

func TestSampleERPDoesWhatItsDescriptionSays(t *testing.T) {
	t.Parallel()
	erp := httptest.NewServer(sampleerp.New())
	defer erp.Close()
	a := importAll(t, erp.URL+"/openapi.yaml", erp.URL, "api_key: "+sampleerp.APIKey)
	for tool := range strings.FieldsSeq("listContacts listProducts listInvoices listMails listPayments listReservations listDeals") {
		assertContains(t, string(a.call(tool, `{"limit":1}`).assertOutcome("done").Result), `{"items":[`)
	}
	for tool := range strings.FieldsSeq("getContact getProduct getInvoice getDeal") {
		assertEqual(t, tool, a.call(tool, `{"id":"2"}`).assertOutcome("done").getField("id"), "2")
	}
	id := a.call("createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":2,"price":10.10}]}`).assertOutcome("done").getField("value")
	assertEqual(t, "the total", a.call("validateInvoice", `{"id":%q}`, id).assertOutcome("done").getField("total"), "24.44000000")
	a.call("validateInvoice", `{"id":"2"}`).assertOutcome("done")
	a.call("createPayment", `{"invoice":%q,"amount":"25"}`, id).assertOutcome("erp_rejected", "more than is due")
	a.call("createPayment", `{"invoice":%q,"amount":"24.44"}`, id).assertOutcome("done")
	a.call("createPayment", `{"invoice":%q,"amount":"24.44"}`, id).assertOutcome("duplicate")
	a.call("sendInvoice", `{"id":%q}`, id).assertOutcome("not_permitted")
	id = a.call("createReservation", `{"product":"1","quantity":1}`).assertOutcome("done").getField("value")
	assertEqual(t, "assigned", a.call("assignReservation", `{"id":%q}`, id).assertOutcome("done").getField("value"), "true")
	a.call("cancelReservation", `{"id":%q}`, id).assertOutcome("done")
	assertEqual(t, "the stage", a.call("moveDeal", `{"id":"1","stage":"won"}`).assertOutcome("done").getField("stage"), "won")
}

func TestImportedODataRunsOnAMockServer(t *testing.T) {
	for version, c := range map[string]struct{ metadata, action, arguments string }{
		"v2": {"../adapters/importer/testdata/orders-v2.xml", "pay", `{"Order":"1","Amount":"39.98"}`},
		"v4": {"odata/stock-v4.xml", "pickItem", `{"Order":"1","Line":"20","Bin":"A"}`},
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			if _, err := os.Stat("odata/node_modules"); err != nil {
				testenv.SkipIfUnavailable(t, "the OData mock server is not installed; run npm ci --prefix e2e/odata")
			}
			metadata, _ := filepath.Abs(c.metadata)
			handlers, _ := filepath.Abs("odata/handlers")
			service := "http://127.0.0.1:" + strings.TrimPrefix(startNode(t, "odata/serve.js", metadata, handlers).line("port "), "port ") + "/service"
			a := importAll(t, service+"/$metadata", service, "")
			lines := func(arguments string) string {
				found := regexp.MustCompile(`"Line":"(\d+)"`).FindAllStringSubmatch(string(a.call("searchItem", "%s", arguments).assertOutcome("done").Result), -1)
				var numbers []string
				for _, match := range found {
					numbers = append(numbers, match[1])
				}
				return strings.Join(numbers, " ")
			}
			if version == "v2" {
				a.call("createOrder", `{"Order":"1","Due":"2027-01-04"}`).assertOutcome("done")
				assertEqual(t, "the date", a.call("getOrder", `{"Order":"1"}`).assertOutcome("done").getField("Due"), "2027-01-04")
			}
			a.call("createItem", `{"Order":"1","Line":"10","Product":"Oak shelf","Quantity":"2.5"}`).assertOutcome("done")
			a.call("createItem", `{"Order":"1","Line":"20","Product":"Steel bracket","Quantity":"7"}`).assertOutcome("done")
			assertEqual(t, "equal", lines(`{"Product":"Oak shelf"}`), "10")
			assertEqual(t, "contains", lines(`{"contains":{"Product":"bracket"}}`), "20")
			if version == "v4" { // the mock cannot read the M that ends a decimal in v2
				assertEqual(t, "at least", lines(`{"at_least":{"Quantity":"3"}}`), "20")
			}
			assertEqual(t, "sorted", lines(`{"order_by":"Line","descending":true}`), "20 10")
			// The mock cannot read OData's doubled quote. The importer's own tests check that on the wire.
			assertEqual(t, "filter text", lines(`{"Product":"x) or (Product ne null"}`), "")
			cursor := a.call("searchItem", `{"limit":1}`).assertOutcome("done").getField("nextCursor")
			assertEqual(t, "the second page", lines(`{"limit":1,"cursor":"`+cursor+`"}`), "20")

			a.call("updateItem", `{"Order":"1","Line":"10","Quantity":"3.25"}`).assertOutcome("done")
			item := a.call("getItem", `{"Order":"1","Line":"10"}`).assertOutcome("done")
			assertEqual(t, "the item", item.getField("Quantity")+" "+item.getField("Product"), "3.25 Oak shelf")
			a.call(c.action, "%s", c.arguments).assertOutcome("done")
			a.call("deleteItem", `{"Order":"1","Line":"10"}`).assertOutcome("done")
			assertEqual(t, "what is left", lines(`{}`), "20")
		})
	}
}
