package sample_test

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

// idCallCase is a call that names a record, with %s for its id, and the id of company 2's record of that kind.
type idCallCase struct{ tool, arguments, foreign string }

func listIDCallCases() []idCallCase {
	return []idCallCase{
		{"examineContact", `{"id":"%s"}`, "4"},
		{"getInvoice", `{"id":"%s"}`, "6"},
		{"createInvoice", `{"customer":"%s","lines":[{"product":"1","quantity":1}]}`, "4"},
		{"createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":1},{"product":"%s","quantity":1,"price":"1"}]}`, "4"},
		{"approveInvoice", `{"id":"%s"}`, "7"},
		{"sendInvoice", `{"id":"%s"}`, "6"},
		{"recordPayment", `{"invoice":"%s","amount":"1"}`, "6"},
		{"reserveStock", `{"product":"%s","quantity":1}`, "4"},
		{"moveDeal", `{"id":"%s","stage":"lost"}`, "4"},
	}
}

func TestAnotherCompanysRecordLooksMissing(t *testing.T) {
	r := startFixture(t)
	before := r.sample.Snapshot()
	for _, c := range listIDCallCases() {
		missing := r.AssertFails(c.tool, fmt.Sprintf(c.arguments, "999"), adapters.PreconditionFailed, "no such")
		foreign := r.AssertFails(c.tool, fmt.Sprintf(c.arguments, c.foreign), adapters.PreconditionFailed)
		r.AssertEqual(foreign.Failure.Message, missing.Failure.Message)
	}
	if !reflect.DeepEqual(before, r.sample.Snapshot()) {
		t.Error("the books changed")
	}
}

func TestIDHasOneRepresentation(t *testing.T) {
	r := startFixture(t)
	for _, c := range listIDCallCases() {
		for _, id := range []string{"002", "+2", "2 ", `2\n`, "2.0", "", "..", "../contacts"} {
			if _, err := r.ValidateArguments(c.tool, fmt.Sprintf(c.arguments, id)); err == nil {
				t.Errorf("%s takes the id %q", c.tool, id)
			}
		}
	}
}

func TestNoArgumentCanLowerWhatPolicySees(t *testing.T) {
	r := startFixture(t)
	for _, c := range [][2]string{
		{"createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":-1}]}`},
		{"createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":1,"price":"-1"}]}`},
		{"recordPayment", `{"invoice":"2","amount":"-1"}`},
	} {
		if _, err := r.ValidateArguments(c[0], c[1]); err == nil {
			t.Errorf("%s takes %s", c[0], c[1])
		}
	}
}

func TestDraftIsEvaluatedByPolicyAndNeverPaid(t *testing.T) {
	r := startFixture(t)
	o := r.AssertFails("recordPayment", `{"invoice":"1","amount":"1"}`, adapters.PreconditionFailed, "approveInvoice")
	r.AssertContains(o.Call.Facts, `"state":"draft"`)
	if paid := r.sample.Snapshot().Invoices[0].Paid; paid.Sign() != 0 {
		t.Errorf("the draft was paid %s", paid)
	}
}

func TestERPRejectionsReachTheModel(t *testing.T) {
	r := startFixture(t)
	r.AssertFails("recordPayment", `{"invoice":"2","amount":"605.01"}`, adapters.Rejected, "more than is due")
	r.AssertFails("recordPayment", `{"invoice":"2","amount":"0.001"}`, adapters.Rejected, "whole cents")
	r.AssertFails("recordPayment", `{"invoice":"4","amount":"1"}`, adapters.Rejected, "cancelled")
	r.AssertFails("approveInvoice", `{"id":"4"}`, adapters.Rejected, "cancelled")
	r.AssertFails("sendInvoice", `{"id":"1"}`, adapters.Rejected, "posted or paid")
	r.AssertFails("moveDeal", `{"id":"3","stage":"lost"}`, adapters.Rejected, "won deal")
}

func TestSQLDoesNotReachTheModel(t *testing.T) {
	r := startFixture(t)
	r.overrideRoute("POST /invoices", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"message":"INSERT INTO erp_invoice"}}`, http.StatusInternalServerError)
	})
	o := r.AssertFails("createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":1}]}`, adapters.Unknown)
	if strings.Contains(o.Failure.Message, "INSERT") {
		t.Errorf("the message is %q", o.Failure.Message)
	}
}
