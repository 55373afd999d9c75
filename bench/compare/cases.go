package main

import (
	_ "embed"
	"fmt"
	"strings"
)

//go:embed wide.yaml
var wideTools string

const allControls = `creator_may_not_approve: {create: [createLongInvoice], approve: [notify]}
bank_details_hold: {change: [notify], pay: [payControlled]}
approval_tiers: {amounts: {payControlled: args.amount}, tiers: {EUR: [{above: 5000, by: payment.approve}]}}
split_payments: {amounts: {payControlled: args.amount}, above: {EUR: 100000000}}
closed_periods: {tools: [payControlled], through: 2020-12-31}
working_hours: {days: [Mon, Tue, Wed, Thu, Fri, Sat, Sun], from: "00:00", until: "23:59"}
allowed_recipients: {tools: [notify], domains: [example.com]}
masked_data: {bank: {}, personal: {}}
`

// scaleCase is one way of using the server that the headline figures do not cover.
type scaleCase struct {
	name               string
	load               []string // mcpload's flags
	calls, connections int
	beside             bool // Toolbox

	tools, orgs   int // more than the example has
	controls      bool
	config, delay string
	earlier       int      // calls before those that are measured
	flood         []string // mcpload's flags, for a load that runs meanwhile
}

func call(tool, arguments string) []string {
	return []string{"-work", "call", "-tool", tool, "-arguments", arguments}
}

func listScaleCases() (cases []scaleCase) {
	read, write := []string{"-work", "read"}, []string{"-work", "write"}
	for _, tools := range []int{10, 1000, 10_000} {
		cases = append(cases, scaleCase{name: fmt.Sprintf("list, %d tools", tools), load: []string{"-work", "list"}, calls: max(50_000/tools, 40), connections: 4, beside: true, tools: tools})
	}
	const lineBytes = 110
	for i, size := range []string{"1 kB", "100 kB", "10 MB"} {
		lines := []int{1000, 100_000, 10_000_000}[i] / lineBytes
		cases = append(cases, scaleCase{
			name: "read, masked, " + size, load: call("getLongInvoice", fmt.Sprintf(`{"id":"$id","lines":%d}`, lines)),
			calls: []int{10_000, 1000, 10}[i], connections: []int{32, 32, 2}[i], config: "agents: {max_result_bytes: 20000000}",
		})
	}
	for _, lines := range []int{100, 1000} {
		list := strings.Repeat(`,{"product":"BRK-2040","quantity":4,"price":"31.25"}`, lines)[1:]
		cases = append(cases, scaleCase{name: fmt.Sprintf("write, %d lines", lines), load: call("createLongInvoice", `{"customer":"$id","lines":[`+list+`]}`), calls: 100_000 / lines, connections: 8})
	}
	payment := call("payControlled", `{"invoice":"$id","amount":"12.50"}`)
	script := `{"code":"return await countersign.call('getInvoice', {id: '$id'})"}`
	return append(cases,
		scaleCase{name: "payment, all controls", load: payment, calls: 5000, connections: 32, controls: true},
		scaleCase{name: "payment, all controls, 100,000 earlier charges", load: payment, calls: 5000, connections: 32, controls: true, earlier: 100_000},
		scaleCase{name: "read, MCP 2025-11-25", load: append(read, "-protocol", "2025-11-25"), calls: 10_000, connections: 32, beside: true},
		scaleCase{name: "read in a script", load: call("execute", script), calls: 1000, connections: 1},
		scaleCase{name: "read, 1 connection", load: read, calls: 3000, connections: 1, beside: true},
		scaleCase{name: "write, 1 connection", load: write, calls: 2000, connections: 1, beside: true},
		scaleCase{name: "read, 1,000 connections", load: read, calls: 20_000, connections: 1000, beside: true},
		scaleCase{name: "read, 1,000 organisations and connections", load: read, calls: 20_000, connections: 1000, orgs: 1000},
		scaleCase{name: "read, ERP takes 100 ms", load: read, calls: 2000, connections: 64, beside: true, delay: "100ms"},
		scaleCase{name: "read, 8 connections", load: read, calls: 5000, connections: 8},
		scaleCase{name: "the same beside 32 without a key", load: read, calls: 5000, connections: 8, flood: append(read, "-token", "csk_unknown")},
		scaleCase{name: "the same beside 32 that are refused", load: read, calls: 5000, connections: 8, flood: call("sendInvoice", `{"id":"$id"}`)},
	)
}

func moreTools(form string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, form, i)
	}
	return text.String()
}

const (
	adapterTool = `
  getRecord%d:
    description: Read one record.
    effect: read
    permission: invoice.read
    input: {properties: {id: {type: string, description: Its id}}, required: [id]}
    steps: [{name: record, request: 'GET /invoices/{id}'}]
    result: .steps.record | {id}
`
	toolboxTool = `---
kind: tool
name: getRecord%d
type: http
source: erp
method: GET
path: /invoices/{{pathEscape .id}}
description: Read one record.
pathParams: [{name: id, type: string, description: Its id}]
`
)
