package odoo_test

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

func testContacts(f *fixture) {
	percent := f.CreateCustomer(f, "100% O'Rye", values{"email": "pay@rye.test"})
	plain := f.CreateCustomer(f, "100 O'Rye", nil)
	f.AssertEqual(f.AssertSucceeds("searchContacts", `{"query":"100% o'"}`).IDs(), strconv.Itoa(percent))
	f.AssertEqual(f.CollectPages("searchContacts", `{"query":"o'rye"}`), fmt.Sprint(percent, " ", plain))
	f.AssertSucceeds("examineContact", buildIDArguments(percent), `"email":"pay@rye.test"`, `"iban":null`, `"currency":"EUR"`)

	f.AssertSucceeds("changeBankDetails", buildBankArguments(percent), newIBAN)
	f.AssertEqual(f.readBankAccounts(percent), `["`+newIBAN+`"]`)
	f.createBankAccount(plain)
	f.AssertEqual(f.AssertSucceeds("changeBankDetails", buildBankArguments(plain)).Call.Facts["iban"], oldIBAN)
	f.AssertEqual(f.readBankAccounts(plain), `["`+newIBAN+`"]`)
	f.AssertSucceeds("examineContact", buildIDArguments(plain), newIBAN)
}

func testOwnBankAccount(f *fixture) {
	// The adapter's user is not a member of this company, which is also archived.
	hiddenCompany := f.CreateRecord(f, f.North, "res.company", values{"name": "Hidden Ltd"})
	hiddenPartner := f.FindRecord(f, "res.partner", where("name", "Hidden Ltd"))
	f.UpdateRecord(f, "res.company", hiddenCompany, values{"active": false})
	for _, partner := range []int{f.North.Partner, f.South.Partner, hiddenPartner} {
		f.createBankAccount(partner)
		f.AssertFails("changeBankDetails", buildBankArguments(partner), adapters.PreconditionFailed, "one of the companies in Odoo")
		f.AssertEqual(f.readBankAccounts(partner), `["`+oldIBAN+`"]`)
	}
	address := f.CreateCustomer(f, "Accounts", values{"is_company": false, "parent_id": f.North.Partner})
	f.AssertFails("changeBankDetails", buildBankArguments(address), adapters.PreconditionFailed, "the firm's id")
	f.AssertEqual(f.readBankAccounts(address), "[]")
}

func testContactPerson(f *fixture) {
	firm := f.CreateCustomer(f, "Mill Ltd", nil)
	person := f.CreateCustomer(f, "Ann", values{"is_company": false, "parent_id": firm, "email": "ann@mill.test"})
	subsidiary := f.CreateCustomer(f, "Mill Export Ltd", values{"parent_id": firm})
	firmInvoice := f.CreateDraft(f, f.North, firm, nil)
	f.CreateDraft(f, f.North, subsidiary, nil)
	firmField := fmt.Sprintf(`"customer":"%d"`, firm)

	created := f.AssertSucceeds("createInvoice", buildInvoiceArguments(person, f.CreateProduct(f, "Flour", nil)), firmField, "Mill Ltd, Ann")
	f.AssertContains(created.Call.Facts, firmField)
	invoice := f.parseResultID(created)
	f.AssertEqual(f.readInvoiceField(invoice, "partner_id"), strconv.Itoa(person))
	f.AssertContains(f.AssertSucceeds("approveInvoice", buildIDArguments(invoice)).Call.Facts, firmField)
	f.AssertContains(f.AssertSucceeds("sendInvoice", buildIDArguments(invoice)).Call.Facts, firmField, `["ann@mill.test"]`)
	f.AssertContains(f.AssertSucceeds("recordPayment", buildPaymentArguments(invoice, "1.00")).Call.Facts, firmField)

	f.AssertEqual(f.CollectPages("searchInvoices", "{"+firmField+"}"), fmt.Sprint(firmInvoice, " ", invoice))
	f.AssertEqual(f.CollectPages("searchInvoices", fmt.Sprintf(`{"customer":"%d"}`, person)), strconv.Itoa(invoice))
	f.AssertEqual(f.CollectPages("searchInvoices", `{"state":"draft",`+firmField+"}"), strconv.Itoa(firmInvoice))
	f.AssertSucceeds("moveDeal", buildDealArguments(f.createDeal(f.North, person), "qualified"), firmField)
}

func testDeals(f *fixture) {
	deal := f.createDeal(f.North, f.CreateCustomer(f, "Oven buyer", nil))
	f.AssertSucceeds("searchDeals", `{}`, fmt.Sprintf(`"id":"%d","stage":"lead","title":"Ovens","value":"5000.00"`, deal))
	for _, c := range []struct{ stage, expectedStatus string }{
		{"proposal", "pending"}, {"lost", "lost"}, {"qualified", "pending"}, {"won", "won"},
	} {
		f.AssertSucceeds("moveDeal", buildDealArguments(deal, c.stage), c.stage)
		f.AssertEqual(f.ReadField(f, "crm.lead", "won_status", where("id", deal), []any{"active", "in", []bool{true, false}}), `["`+c.expectedStatus+`"]`)
		f.AssertSucceeds("searchDeals", `{}`, fmt.Sprintf(`"id":"%d","stage":%q`, deal, c.stage))
	}
}

// The adapter's user is a member of both companies, so Odoo's access rights do not separate them.
func testCompanyIsolation(f *fixture) {
	shared, sharedProduct := f.CreateCustomer(f, "Shared customer", values{"email": "pay@shared.test"}), f.CreateProduct(f, "Shared product", nil)
	customer := f.CreateRecord(f, f.South, "res.partner", values{"name": "Southern customer", "company_id": f.South.ID})
	product := f.CreateRecord(f, f.South, "product.product", values{"name": "Southern product", "is_storable": true, "company_id": f.South.ID})
	draft, posted := f.CreateDraft(f, f.South, shared, nil), f.CreatePostedInvoice(f, f.South, shared)
	deal := f.createDeal(f.South, customer)
	f.AddStock(f, f.South, f.South.StockLocation, sharedProduct, 5)

	f.AssertEqual(f.CollectPages("searchContacts", `{"query":"Southern"}`), "")
	f.AssertEqual(f.CollectPages("searchProducts", `{"query":"Southern"}`), "")
	f.AssertEqual(f.CollectPages("searchInvoices", fmt.Sprintf(`{"customer":"%d"}`, shared)), "")
	deals := jsonvalue.Text(f.AssertSucceeds("searchDeals", `{}`).Result)
	if strings.Contains(deals, fmt.Sprintf(`"id":"%d"`, deal)) {
		f.Errorf("South's deal %d is in %s", deal, deals)
	}
	for _, call := range [][2]string{
		{"examineContact", buildIDArguments(customer)},
		{"changeBankDetails", buildBankArguments(customer)},
		{"getInvoice", buildIDArguments(posted)},
		{"createInvoice", buildInvoiceArguments(customer, sharedProduct)},
		{"createInvoice", buildInvoiceArguments(shared, product)},
		{"approveInvoice", buildIDArguments(draft)},
		{"sendInvoice", buildIDArguments(posted)},
		{"recordPayment", buildPaymentArguments(posted, "1.00")},
		{"reserveStock", buildStockArguments(product, 1)},
		{"moveDeal", buildDealArguments(deal, "won")},
	} {
		f.AssertFails(call[0], call[1], adapters.PreconditionFailed, "no such")
	}
	f.AssertFails("reserveStock", buildStockArguments(sharedProduct, 1), adapters.PreconditionFailed, "not enough stock")
	f.Org.Vars["operation_type"] = f.South.DeliveryType
	f.AssertFails("reserveStock", buildStockArguments(sharedProduct, 1), adapters.PreconditionFailed, "operation_type")
	f.AssertEqual(f.ReadField(f, "account.move", "state", where("partner_id", shared)), `["draft","posted"]`)

	f.Org.Vars["company"] = f.South.ID
	f.AssertSucceeds("recordPayment", buildPaymentArguments(posted, "1.00"))
	f.AssertEqual(f.ReadField(f, "account.payment", "company_id", where("partner_id", shared)), fmt.Sprintf("[%d]", f.South.ID))
	f.AssertSucceeds("reserveStock", buildStockArguments(sharedProduct, 5))
}
