# Built-in tools that serve all of a connection's organisations whose policy permits them.
list_skills:
  title: List skills
  description: List guides to the business tasks that you can do, or get one by name.
  input:
    properties:
      name: {type: string, maxLength: 100}
  output:
    properties:
      name: {type: string}
      title: {type: string}
      description: {type: string}
      tools: {type: array, items: {type: string}}
      guide: {type: string}
      items:
        type: array
        items:
          type: object
          properties: {name: {type: string}, title: {type: string}, description: {type: string}, tools: {type: array, items: {type: string}}}

search_tools:
  title: Search tools
  description: Find the tools that you can use for a task, the best first, with their schemas.
  input:
    properties:
      query: {type: string, minLength: 1, maxLength: 500, description: 'A few words, or a tool''s name.'}
      limit: {type: integer, minimum: 1, maximum: 20, default: 5}
    required: [query]
  output:
    properties:
      items:
        type: array
        items:
          type: object
          properties:
            name: {type: string}
            title: {type: string}
            description: {type: string}
            effect: {type: string}
            inputSchema: {type: object}
            outputSchema: {type: object}

execute:
  title: Run a script
  description: >-
    Run the body of an async JavaScript function, with countersign.call(name, args), .spec(name) and .search(query).
    A refusal throws; earlier writes stand. Amounts are strings: use countersign.decimal.add, sub, mul, div, cmp, round and sum.
  destructive: true
  input:
    properties:
      code: {type: string, maxLength: 100000}
    required: [code]
  output:
    properties:
      result: {description: What the script returned.}
      writes: &inner_calls
        type: array
        items:
          type: object
          properties:
            tool: {type: string}
            org: {type: string}
            call_id: {type: string}
            state: {type: string}
            reason: {type: string}
            url: {type: string}
      approvals: *inner_calls
      refused: *inner_calls
      logs: {type: array, items: {type: string}}
      cut: {type: array, items: {type: string}}
