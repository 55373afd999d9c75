package importer_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/importer"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func startShopFixture(t *testing.T) *fixture {
	return startFixture(t, readTestFile(t, "testdata/shop.yaml"), importer.Options{})
}

func TestEachStyleOfParameterReachesTheWire(t *testing.T) {
	f := startShopFixture(t)
	sent := f.assertSends("styles", `{"ids":["a","b"],"label":"c","matrix":5,"repeated":["1","2"],"commas":["1","2"],"spaces":["1","2"],"pipes":["1","2"],
		"spread":{"x":1,"tenantId":"other"},"flat":{"x":1,"y":2},"deep":{"x":{"y":["z"]}},"json":{"x":[1]},
		"X_List":["1","2"],"X_Pairs":{"x":1,"y":2},"theme":"a b;sid=other"}`,
		`GET /api/v2/styles/a,b/.c;matrix=5?commas=1,2&deep[x][y][0]=z&flat=x,1,y,2&json={"x":[1]}&pipes=1|2&repeated=1&repeated=2&spaces=1 2&tenantId=7&x=1`)
	for name, expected := range map[string]string{"X-List": "1,2", "X-Pairs": "x=1,y=2", "X-Key": "key", "Cookie": "sid=session; theme=a%20b%3Bsid%3Dother"} {
		f.AssertEqual(sent.Header.Get(name), expected)
	}
	f.assertSends("styles", `{"ids":["a"],"label":"c","matrix":5}`, `GET /api/v2/styles/a/.c;matrix=5?tenantId=7`)
	f.AssertFails("styles", `{"ids":["a,b"],"label":"c","matrix":5}`, adapters.Invalid)
	f.assertSends("postInvoicesSend", `{"id":"1"}`, `POST /api/v2/invoices/1/send?copy=true`)
}

func TestAnAddressWithAPathReplacesTheBasePath(t *testing.T) {
	f := startShopFixture(t)
	f.AssertEqual(f.Server, "https://shop.example.com")
	f.reconnect(adapters.Settings{URL: f.url + "/gateway/"})
	f.assertSends("download", `{}`, "GET /gateway/files")
}

func TestNamesThatCollideAreRenamedAndMappedBack(t *testing.T) {
	f := startShopFixture(t)
	arguments := `{"id":9007199254740993,"query_id":"q","header_id":"h","body_id":"b","query_org":"o","query_idempotency_key":"k","cursor":"c",
		"limit":9007199254740993,"top":3,"a_org_id":"text","body_repeat_of":"r","secrets":"s","grosse":1,"odata_type":"t"}`
	sent := f.assertSends("names", arguments,
		`POST /api/v2/companies/7/names/9007199254740993?$top=3&a"\(.org.id)=text&cursor=c&id=q&idempotency_key=k&limit=9007199254740993&org=o `+
			`{"@odata.type":"t","größe":1,"id":"b","repeat_of":"r","secrets":"s"}`)
	f.AssertEqual(sent.Header.Get("Id"), "h")
	f.AssertEqual(len(sent.Header.Get("Idempotency-Key")), "26")
	f.assertSends("names", `{"id":"9007199254740993"}`, `POST /api/v2/companies/7/names/9007199254740993 {}`)
	f.assertRejects("names", `{"id":1,"company_id":2}`, "unknown argument")
	f.assertRejects("names", `{"id":"1.5"}`, "does not match")
}

func TestJSONBodyContainsArgumentsAndCompany(t *testing.T) {
	f := startShopFixture(t)
	sent := f.assertSends("updateInvoice", `{"total":"12345678901234567.89","lines":[{"unit_price":19.90}],"corrects":{"companyId":2,"any":1}}`,
		`PATCH /api/v2/invoices {"companyId":7,"corrects":{"any":1,"companyId":7},"lines":[{"unit price":"19.90"}],"total":12345678901234567.89}`)
	f.AssertEqual(sent.Header.Get("Content-Type"), "application/merge-patch+json")
	f.assertSends("updateInvoice", `{"note":null}`, `PATCH /api/v2/invoices {"companyId":7,"note":null}`)
	f.assertRejects("updateInvoice", `{"companyId":2}`, "unknown argument")
	f.assertRejects("updateInvoice", `{"lines":[{"unit_price":"free"}]}`, "unit_price")
	f.assertSends("replaceInvoices", `{"body":[{"unit_price":"1"}]}`, `PUT /api/v2/invoices [{"unit price":"1"}]`)
	f.assertSends("replaceInvoices", `{}`, `PUT /api/v2/invoices`)
}

func TestFormsAndFiles(t *testing.T) {
	f := startShopFixture(t)
	f.assertSends("form", `{"note":"a&b","codes":["1","2"],"tags":["1","2"],"lines":[{"unit_price":"1.50"}],"extra":{"x":1}}`,
		`POST /api/v2/form codes=1&codes=2&extra=%7B%22x%22%3A1%7D&lines%5B0%5D%5Bunit%20price%5D=1.50&note=a%26b&tags=1%2C2`)
	sent := f.assertSends("upload", `{"body":"AP8K","content_type":"image/png"}`)
	f.AssertEqual(sent.Header.Get("Content-Type")+sent.body, "image/png\x00\xff\n")
	f.AssertFails("upload", `{"body":"not base64"}`, adapters.Invalid, "base64")

	sent = f.assertSends("attach", `{"file":{"filename":"a\".txt","base64":"AP8K"},"about":{"x":1},"note":"n"}`)
	sent.Body = io.NopCloser(strings.NewReader(sent.body))
	file, header, err := sent.FormFile("file")
	testenv.RequireNoError(t, err)
	content, _ := io.ReadAll(file)
	f.AssertEqual(header.Filename+string(content)+sent.FormValue("about")+sent.FormValue("note"), "a\".txt\x00\xff\n{\"x\":1}n")

	f.setResponse("\n\x00\xff\n", "Content-Type", "application/pdf")
	f.AssertEqual(f.AssertSucceeds("download", `{}`).Result, `{"base64":"CgD/Cg==","type":"application/pdf"}`)
	f.AssertEqual(f.takeRequests()[0].Header.Get("Accept"), "application/pdf")
}

func TestSearchesTakeTypedFilters(t *testing.T) {
	f := startShopFixture(t)
	f.assertSends("listInvoices", `{"note":"x' or note eq 'y","total":true,"where_total":"1.50","at_least":{"due":"2027-01-04"},"contains":{"note":"'"}}`,
		`GET /api/v2/invoices?$filter=(contains(note,'''')) and (companyId eq 7) and (note eq 'x'' or note eq ''y') and (total eq 1.50) and (due ge 2027-01-04)&total=true`)
	f.assertRejects("listInvoices", `{"sqlfilters":"1=1"}`, "unknown argument")
	f.assertRejects("listInvoices", `{"filter":"true"}`, "unknown argument")
	f.assertRejects("listInvoices", `{"expand":"lines($filter=true)"}`, "does not match")
	f.AssertContains(strings.Join(f.Notes, "\n"), "listInvoices: sqlfilters is left out")

	f.assertSends("whereInvoices", `{"note":"a","at_most":{"due":"2027-01-04"}}`, `GET /api/v2/Invoices?where=companyId==7 AND note=="a" AND due<=DateTime(2027,1,4)`)
	f.AssertFails("whereInvoices", `{"note":"a\" OR \"\"==\""}`, adapters.Invalid)
	f.assertSends("suffixInvoices", `{"total":2,"contains":{"note":"5%"}}`, `GET /api/v2/invoice?companyId-eq=7&note-like=%5_%&total-eq=2`)

	f.assertSends("deleteLinesPartsByPart", `{"line":"a')","part":"1"}`, `DELETE /api/v2/lines('a'')')/parts(1)`)
	f.AssertFails("deleteLinesPartsByPart", `{"line":"a","part":"1)/x(2"}`, adapters.Invalid)
}

func TestRepliesKeepTheirDigitsAndErrorsOnlyTheirMessage(t *testing.T) {
	f := startShopFixture(t)
	f.setResponse(`{"value":[{"id":7,"total":20,"count":3,"other":9007199254740993,"rate":0.10}]}`)
	f.AssertEqual(f.AssertSucceeds("listInvoices", `{}`).Result, `{"value":[{"count":3,"id":"7","other":"9007199254740993","rate":"0.10","total":"20"}]}`)
	f.setResponse(``, "Location", "https://inner.example.com/invoices/8")
	f.AssertEqual(f.AssertSucceeds("form", `{}`).Result, `{"location":"/invoices/8"}`)
	for status, expected := range map[int]string{http.StatusBadRequest: "Too late", http.StatusInternalServerError: "The ERP gave no usable answer (HTTP 500)."} {
		f.setHandler(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"error":{"message":"Too late","trace":"SELECT"}}`, status)
		})
		f.AssertEqual(f.CallTool("form", `{}`).Failure.Message, expected)
	}
}

func TestGetEndingInSendIsNotARead(t *testing.T) {
	result := mustImport(t, `openapi: 3.0.3
info: {title: t, version: '1'}
paths:
  /invoices/send: {get: {operationId: getInvoiceSend, responses: {'200': {description: ok}}}}
`, importer.Options{})
	if actual := result.Adapter.Tools["getInvoiceSend"].Effect; actual != adapters.Send {
		t.Errorf("the effect is %s", actual)
	}
}

func TestOnlyUnambiguousReadsGetReadEffect(t *testing.T) {
	f := startShopFixture(t)
	for name, expected := range map[string]adapters.Effect{
		"styles": adapters.Read, "listInvoices": adapters.Read, "names": adapters.Write,
		"getInvoicesCancel": adapters.Write, "postInvoicesSend": adapters.Send,
	} {
		f.AssertEqual(string(f.Adapter.Tools[name].Effect), string(expected))
		f.AssertEqual(f.Adapter.Tools[name].Permission, "imported.shop."+name)
	}
}

func TestSwagger(t *testing.T) {
	f := startFixture(t, readTestFile(t, "testdata/swagger.json"), importer.Options{})
	sent := f.assertSends("putSalesById", `{"id":"a/b","csv":[1,2],"multi":[1,2],"tsv":[1,2],"amount":"19.90"}`,
		"PUT /rest/v1/sales/a/b?csv=1,2&multi=1&multi=2&tsv=1\t2 {\"amount\":19.90}")
	user, password, _ := sent.BasicAuth()
	f.AssertEqual(user+" "+password+" "+sent.URL.EscapedPath(), "user password /rest/v1/sales/a%2Fb")
	f.assertSends("postSalesById", `{"id":"1","amount":1.50,"tags":["a","b"]}`, "POST /rest/v1/sales/1 amount=1.50&tags=a%7Cb")
	f.assertRejects("postSalesById", `{"id":"1","amount":0}`, "must be above 0")
	f.reconnect(adapters.Settings{URL: f.url, Secrets: map[string]string{"api_key": "k"}})
	f.AssertEqual(f.assertSends("patchSalesById", `{"id":"1","body":"<a/>"}`, "PATCH /rest/v1/sales/1?key=k <a/>").Header.Get("Content-Type"), "text/xml")
}

const authenticatedDescription = `{"openapi":"3.0.0","servers":[{"url":"/{tenant}/v1"}],"security":[{"s":["books"]}],"paths":{"/a":{"get":{}}},"components":{"securitySchemes":{"s":SCHEME}}}`

func TestTokensAreSentOrFetched(t *testing.T) {
	for scheme, expected := range map[string]string{
		`{"type":"http","scheme":"Bearer"}`:                                     "Bearer token",
		`{"type":"openIdConnect"}`:                                              "Bearer token",
		`{"type":"oauth2","flows":{"clientCredentials":{"tokenUrl":"/token"}}}`: "Bearer fetched",
	} {
		f := startFixture(t, strings.Replace(authenticatedDescription, "SCHEME", scheme, 1), importer.Options{})
		f.setResponse(`{"access_token":"fetched"}`, "Content-Type", "application/json")
		f.AssertEqual(f.assertSends("getA", `{}`, "GET /7/v1/a").Header.Get("Authorization"), expected)
	}
}

func TestFlagsOverrideNameInference(t *testing.T) {
	f := startFixture(t, readTestFile(t, "testdata/shop.yaml"), importer.Options{Bind: []string{"cursor=branch"}, Keep: []string{"company_id", "sqlfilters"}})
	f.assertSends("names", `{"company_id":"2","id":1}`, `POST /api/v2/companies/2/names/1?cursor=7 {}`)
	f.assertSends("listInvoices", `{"sqlfilters":"x"}`, `GET /api/v2/invoices?$filter=(companyId eq 7)&sqlfilters=x`)
}
