# Built-in tools that run in one organisation, under its policy.
get_call:
  title: Get call
  description: >-
    Find out what became of one of your calls. Use it after approval_required, and after outcome_unknown
    in place of sending the write again.
  input:
    properties:
      id: {type: string, maxLength: 200, description: Its call_id.}
    required: [id]
  output:
    properties:
      id: {type: string}
      tool: {type: string}
      time: {type: string}
      state:
        type: string
        enum: [awaiting_approval, sending, done, unknown, partial, rejected, not_sent, refused, failed, declined, withdrawn, expired]
        description: Only done and partial wrote anything for certain; sending and unknown may have.
      reason: {type: string, description: Why a call was refused.}
      message: {type: string}
      url: {type: string, description: The page on which it is approved.}
      result: {type: object, description: The result of a write that is done.}

withdraw_call:
  title: Withdraw call
  description: Take back a call of yours that waits for approval.
  destructive: false
  input:
    properties:
      id: {type: string, maxLength: 200, description: Its call_id.}
    required: [id]
  output:
    properties:
      id: {type: string}
      state: {type: string}

get_budget:
  title: Get budget
  description: >-
    Show what is left of your budgets, and the organisation's prepaid credits.
    A budget for one record, such as a customer, shows once you have spent from it.
  output:
    properties:
      credits: {type: string}
      budgets:
        type: array
        items:
          type: object
          properties:
            budget: {type: string}
            unit: {type: string}
            limit: {type: string}
            per: {type: string}
            used: {type: string, description: Includes writes whose outcome is not known.}
            left: {type: string}
            resets_at: {type: string}
