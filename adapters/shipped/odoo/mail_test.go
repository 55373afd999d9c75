package odoo_test

import (
	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// createMailableInvoice creates a posted invoice to a new customer with this email.
func (f *fixture) createMailableInvoice(email string) (invoice, customer int) {
	f.Helper()
	customer = f.CreateCustomer(f, "Mail recipient", values{"email": email})
	return f.CreatePostedInvoice(f, f.North, customer), customer
}

func (f *fixture) readMailStatuses(customer int) string {
	f.Helper()
	return f.ReadField(f, "mail.notification", "notification_status", where("res_partner_id", customer))
}

func testFailedMail(f *fixture) {
	invoice, customer := f.createMailableInvoice("pay@down.test")
	f.Mail.WhileDown(f, func() {
		f.AssertFails("sendInvoice", buildIDArguments(invoice), adapters.Partial, "was not sent")

		f.relay.QueueFaults(sendMail, testservers.DropResponse)
		result, partialReason := f.recoverCall(f.AssertFails("sendInvoice", buildIDArguments(invoice), adapters.Unknown))
		f.AssertContains(result, `"queued":false`, `"sent":false`)
		f.AssertContains(partialReason, "was not sent")
	})
	f.AssertEqual(f.readMailStatuses(customer), `["exception","exception"]`)
	f.AssertEqual(f.countMails("pay@down.test"), "0")
}

func testInvalidAddress(f *fixture) {
	invoice, customer := f.createMailableInvoice("not an address")
	f.AssertFails("sendInvoice", buildIDArguments(invoice), adapters.PreconditionFailed, "valid email address")
	f.AssertEqual(f.readMailStatuses(customer), "[]")

	// The address becomes invalid after the look-up.
	invoice, customer = f.createMailableInvoice("pay@changed.test")
	f.relay.QueueFaults(sendMail, runBefore(func() { f.UpdateRecord(f, "res.partner", customer, values{"email": "not an address"}) }))
	_, partialReason := f.recoverCall(f.AssertFails("sendInvoice", buildIDArguments(invoice), adapters.Partial, "was not sent"))
	f.AssertContains(partialReason, "was not sent")
	f.AssertEqual(f.readMailStatuses(customer), `["exception"]`)
}

func testQueuedMail(f *fixture) {
	// With this limit at 0, Odoo leaves every mail to its scheduled job.
	const limitKey = "mail.mail.force.send.limit"
	f.Call(f, f.North, nil, "ir.config_parameter/set_param", values{"key": limitKey, "value": "0"})
	defer f.Call(f, f.North, nil, "ir.config_parameter/set_param", values{"key": limitKey, "value": false})
	invoice, customer := f.createMailableInvoice("pay@queued.test")
	queued := f.AssertSucceeds("sendInvoice", buildIDArguments(invoice), `"queued":true`, `"sent":false`)
	f.AssertContains(f.AssertRecovered(queued), `"queued":true`, `"sent":false`)
	f.AssertEqual(f.readMailStatuses(customer), `["ready"]`)
	f.AssertEqual(f.countMails("pay@queued.test"), "0")
}

func testRecipients(f *fixture) {
	invoice, _ := f.createMailableInvoice("Accounts <pay@copied.test>")
	follower := f.CreateCustomer(f, "Broker", values{"email": "broker@outside.test"})
	f.Call(f, f.North, nil, "account.move/message_subscribe", values{"ids": []int{invoice}, "partner_ids": []int{follower}})
	journal := f.FindRecord(f, "account.journal", where("company_id", f.North.ID), where("code", "INV"))
	f.UpdateRecord(f, "account.journal", journal, values{"incoming_einvoice_notification_email": "auditor@outside.test"})
	defer f.UpdateRecord(f, "account.journal", journal, values{"incoming_einvoice_notification_email": false})

	sent := f.AssertSucceeds("sendInvoice", buildIDArguments(invoice), `"sent":true`)
	f.AssertEqual(sent.Call.Facts["recipients"], `["auditor@outside.test","broker@outside.test","pay@copied.test"]`)
	for _, address := range []string{"auditor@outside.test", "broker@outside.test", "pay@copied.test"} {
		f.AssertEqual(f.countMails(address), "1")
	}
}
