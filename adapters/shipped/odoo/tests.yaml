# countersign adapter test adapters/shipped/odoo/tests.yaml
# These pin the requests. The Go tests beside them run against Odoo itself.
vars: {company: 1, database: erp, operation_type: 2}

x-replies:
  - &context {allowed_company_ids: [1]}
  - &euro {id: 126, name: EUR}
  - &draft
    {id: 4, name: false, ref: TESTREFERENCE, state: draft, payment_state: not_paid, invoice_date: '2030-01-31', date: '2030-01-31',
     partner_id: {id: 7, display_name: Bakery, email: Bakery <pay@example.com>, email_normalized: pay@example.com}, commercial_partner_id: 7,
     company_id: {user_fiscalyear_lock_date: 1-01-01, user_hard_lock_date: 1-01-01}, currency_id: *euro, matched_payment_ids: [],
     amount_untaxed: 39.98, amount_tax: 8.4, amount_total: 48.379999999999995, amount_residual: 48.379999999999995,
     message_partner_ids: [{email: clerk@example.org, partner_share: false}, {email: agent@example.net, partner_share: true}],
     invoice_line_ids: [{display_type: product, product_id: 1, name: Widget, quantity: 2.0, price_unit: 19.99, price_subtotal: 39.98},
                        {display_type: line_note, product_id: false, name: Rye}]}
  - &posted {<<: *draft, name: INV/2030/00001, state: posted}
  - &moves POST /json/2/account.move/web_search_read
  - &is_draft {request: *moves, reply: {length: 1, records: [*draft]}}
  - &is_posted {request: *moves, reply: {length: 1, records: [*posted]}}
  - &invoice
    {id: '4', number: null, state: draft, date: '2030-01-31', customer: '7', customerName: Bakery, currency: EUR, description: Rye,
     net: '39.98', tax: '8.40', total: '48.38', due: '48.38', lines: [{product: '1', name: Widget, quantity: 2, price: '19.99', net: '39.98'}]}
  - &contact
    request: POST /json/2/res.partner/web_search_read
    reply:
      records:
        - {id: 7, commercial_partner_id: 7, name: Bakery, email: false, currency_id: *euro,
           bank_ids: [{id: 3, sanitized_acc_number: ES9121000418450200051332}]}
  - &product {request: POST /json/2/product.product/web_search_read, reply: {records: [{id: 1, lst_price: 19.99, currency_id: 126, free_qty: 5.0}]}}
  - &order {customer: '7', lines: [{product: '1', quantity: 2}], description: Rye}
  - &wizard {request: POST /json/2/account.payment.register/web_save, reply: [{id: 9, amount: 10.0, can_edit_wizard: true}]}
  # The payment has no journal entry yet, so the residual has not moved.
  - &part_paid
    request: *moves
    reply: {records: [{<<: *posted, payment_state: in_payment, matched_payment_ids: [{state: in_process, move_id: false, amount: 10.0}]}]}
  - &payment {id: '12', invoice: '4', amount: '10.00', currency: EUR, state: posted, due: '38.38'}
  - &type {request: POST /json/2/stock.picking.type/web_search_read, reply: {records: [{id: 2, default_location_src_id: 5}]}}
  - &transfer
    request: POST /json/2/stock.picking/web_save
    body:
      ids: []
      vals: {picking_type_id: 2, origin: TESTREFERENCE, move_type: one, move_ids: [[0, 0, {product_id: 1, product_uom_qty: 3}]]}
      specification: {origin: {}}
      context: *context
    reply: [{id: 8}]
  - &reserved
    request: POST /json/2/stock.picking/web_search_read
    reply: {records: [{id: 8, origin: TESTREFERENCE, state: assigned, move_ids: [{product_uom_qty: 3.0, quantity: 3.0}]}]}
  - &deals
    request: POST /json/2/crm.lead/web_search_read
    reply:
      records:
        - {id: 2, name: Ovens, partner_id: {commercial_partner_id: 7}, stage_id: 2, won_status: pending, expected_revenue: 5000.0, company_currency: *euro}
  - &deal {id: '2', title: Ovens, customer: '7', stage: qualified, value: '5000.00', currency: EUR}

tests:
  - call: searchContacts
    args: {query: 100%}
    requests:
      - request: POST /json/2/res.partner/web_search_read
        headers: {Authorization: bearer test-api_key, X-Odoo-Database: erp}
        body:
          domain: [[company_id, in, [1, false]], '|', [name, ilike, '100\%'], [email, ilike, '100\%']]
          specification: {name: {}, email: {}}
          order: id
          offset: 0
          limit: 20
          context: *context
        reply: {length: 1, records: [{id: 7, name: 100% Rye, email: false}]}
    result: {items: [{id: '7', name: 100% Rye, email: null}]}

  - call: examineContact
    args: {id: '7'}
    requests: [*contact]
    result: {id: '7', name: Bakery, email: null, iban: ES9121000418450200051332, currency: EUR}

  - name: a trusted account is not changed
    call: changeBankDetails
    args: {id: '7', iban: DE89370400440532013000}
    requests:
      - *contact
      - request: POST /json/2/res.partner.bank/web_save
        body:
          {ids: [3], vals: {partner_id: 7, acc_number: DE89370400440532013000, bank_id: false},
           specification: {sanitized_acc_number: {}}, context: *context}
        status: 422
        reply: {name: odoo.exceptions.UserError, message: The account is trusted., debug: Traceback}
    refusal: erp_rejected
    message: The account is trusted.

  - call: searchProducts
    requests:
      - *type
      - request: POST /json/2/product.product/web_search_read
        reply:
          records:
            - {id: 1, default_code: false, name: Widget, lst_price: 19.99, currency_id: *euro, free_qty: 5.0,
               taxes_id: [{amount_type: percent, amount: 21.0}]}
    result: {items: [{id: '1', code: null, name: Widget, price: '19.99', currency: EUR, taxPercent: '21.00', available: 5}]}

  - name: invoices are sought in one company
    call: searchInvoices
    args: {customer: '7', state: draft}
    requests:
      - request: *moves
        body:
          domain: [[company_id, '=', 1], [move_type, '=', out_invoice], '|', [commercial_partner_id, '=', 7], [partner_id, '=', 7], [state, '=', draft]]
          specification: &summary_fields
            {name: {}, state: {}, payment_state: {}, invoice_date: {}, date: {}, amount_total: {}, amount_residual: {},
             commercial_partner_id: {}, partner_id: {fields: {display_name: {}}}, currency_id: {fields: {name: {}}},
             matched_payment_ids: {fields: {state: {}, move_id: {}, amount: {}}}}
          order: id
          offset: 0
          limit: 20
          context: *context
        reply: {length: 0, records: []}
    result: {items: []}

  - {call: getInvoice, args: {id: '4'}, requests: [*is_draft], result: *invoice}

  - call: createInvoice
    args: *order
    requests:
      - *contact
      - *product
      - request: POST /json/2/account.move/web_save
        body:
          ids: []
          vals:
            {move_type: out_invoice, company_id: 1, partner_id: 7, currency_id: 126, invoice_date: '2030-01-31', ref: TESTREFERENCE,
             invoice_line_ids: [[0, 0, {product_id: 1, quantity: 2, price_unit: 19.99}], [0, 0, {display_type: line_note, name: Rye}]]}
          specification:
            {<<: *summary_fields, ref: {}, amount_untaxed: {}, amount_tax: {},
             invoice_line_ids: {fields: {display_type: {}, product_id: {}, name: {}, quantity: {}, price_unit: {}, price_subtotal: {}}}}
          context: *context
        reply: [*draft]
    facts: {customer: '7', currency: EUR, net: 39.98, date: '2030-01-31'}
    result: *invoice

  - name: an invoice whose reply was lost is found
    call: createInvoice
    args: *order
    requests: [*contact, *product, {request: POST /json/2/account.move/web_save, no_reply: true}, *is_draft]
    result: *invoice

  - name: posting answers false
    call: approveInvoice
    args: {id: '4'}
    requests: [*is_draft, {request: POST /json/2/account.move/action_post, body: {ids: [4], context: {<<: *context, tz: Etc/GMT-3}}, reply: false}, *is_posted]
    result: {<<: *invoice, number: INV/2030/00001, state: posted}

  - name: a dialog in place of the posting is no success
    call: approveInvoice
    args: {id: '4'}
    requests: [*is_draft, {request: POST /json/2/account.move/action_post, reply: {res_model: validate.account.move}}, *is_draft]
    refusal: partially_written
    message: did not post

  - name: policy sees outside followers, and a lost mail is found
    call: sendInvoice
    args: {id: '4'}
    requests:
      - *is_posted
      - request: POST /json/2/account.move.send.wizard/web_save
        body:
          ids: []
          vals: {move_id: 4, sending_methods: [email], extra_edis: [], mail_partner_ids: [[6, 0, [7]]], subject: &subject Invoice INV/2030/00001 (TESTREFERENCE)}
          specification: {sending_methods: {}, extra_edis: {}, mail_partner_ids: {}}
          context: *context
        reply: [{id: 6, sending_methods: [email], extra_edis: false, mail_partner_ids: [7]}]
      - {request: POST /json/2/account.move.send.wizard/action_send_and_print, body: {ids: [6], context: *context}, no_reply: true}
      - *is_posted
      - request: POST /json/2/mail.message/web_search_read
        reply: {records: [{subject: *subject, notification_ids: [{res_partner_id: 7, notification_type: email, notification_status: sent}]}]}
    facts: {id: '4', state: posted, customer: '7', currency: EUR, total: 48.38, date: '2030-01-31', recipients: [agent@example.net, pay@example.com]}
    result: {id: '4', sent: true, queued: false}

  - name: a lost mail that failed is found, and is no success
    call: sendInvoice
    args: {id: '4'}
    requests:
      - *is_posted
      - {request: POST /json/2/account.move.send.wizard/web_save, reply: [{id: 6, sending_methods: [email], mail_partner_ids: [7]}]}
      - {request: POST /json/2/account.move.send.wizard/action_send_and_print, no_reply: true}
      - *is_posted
      - request: POST /json/2/mail.message/web_search_read
        reply: {records: [{subject: *subject, notification_ids: [{res_partner_id: 7, notification_type: email, notification_status: exception}]}]}
    refusal: partially_written
    message: was not sent

  - call: recordPayment
    args: &ten {invoice: '4', amount: '10.00'}
    requests:
      - *is_posted
      - *is_posted
      - <<: *wizard
        body:
          ids: []
          vals:
            {amount: 10, currency_id: 126, payment_date: '2030-01-31', communication: &memo INV/2030/00001 TESTREFERENCE,
             group_payment: true, payment_difference_handling: open}
          specification: {amount: {}, can_edit_wizard: {}}
          context: {<<: *context, active_model: account.move, active_ids: [4]}
      - {request: POST /json/2/account.payment.register/action_create_payments, reply: {name: Payments, res_id: 12}}
      - *part_paid
    result: *payment

  - name: a payment is found after a 500
    call: recordPayment
    args: *ten
    requests:
      - *is_posted
      - *is_posted
      - *wizard
      - {request: POST /json/2/account.payment.register/action_create_payments, status: 500, reply: {name: builtins.TypeError}}
      - {request: POST /json/2/account.payment/web_search_read, reply: {records: [{id: 12, memo: *memo}]}}
      - *part_paid
    result: *payment

  - {name: a draft is not paid, call: recordPayment, args: *ten, requests: [*is_draft, *is_draft], refusal: denied, message: Only a posted}

  - name: a payment that the bank has not confirmed counts against what is due
    call: recordPayment
    args: {invoice: '4', amount: '48.38'}
    requests: [*part_paid, *part_paid]
    refusal: denied
    message: no more than is due

  - name: another company's invoice is not paid
    call: recordPayment
    vars: {company: 2}
    args: *ten
    requests:
      - request: *moves
        body:
          {domain: [[company_id, '=', 2], [move_type, '=', out_invoice], [id, '=', 4]],
           specification: {<<: *summary_fields, company_id: {fields: {user_fiscalyear_lock_date: {}, user_hard_lock_date: {}}}},
           context: {allowed_company_ids: [2]}}
        reply: {length: 0, records: []}
    refusal: denied

  - name: a whole reservation is found after a lost reply
    call: reserveStock
    args: &three {product: '1', quantity: 3}
    requests: [*type, *product, *transfer, {request: POST /json/2/stock.picking/action_assign, no_reply: true}, *reserved]
    result: {id: '8', product: '1', quantity: 3}

  - name: a short reservation is cancelled
    call: reserveStock
    args: *three
    requests:
      - *type
      - *product
      - *transfer
      - {request: POST /json/2/stock.picking/action_assign, reply: true}
      - {<<: *reserved, reply: {records: [{id: 8, state: confirmed, move_ids: [{product_uom_qty: 3.0, quantity: 2.0}]}]}}
      - {request: POST /json/2/stock.picking/action_cancel, body: {ids: [8], context: *context}, reply: true}
    refusal: erp_rejected
    message: not enough stock

  - {call: searchDeals, requests: [*deals], result: {items: [*deal]}}

  - call: moveDeal
    args: {id: '2', stage: proposal}
    requests:
      - *deals
      - request: POST /json/2/crm.lead/write
        body: {ids: [2], vals: {stage_id: 3, active: true, lost_reason_id: false}, context: *context}
        reply: true
    result: {<<: *deal, stage: proposal}

  - name: losing a deal answers null
    call: moveDeal
    args: {id: '2', stage: lost}
    requests:
      - *deals
      - {request: POST /json/2/crm.lead/action_set_lost, reply_text: 'null', reply_headers: {Content-Type: application/json}}
    result: {<<: *deal, stage: lost}
