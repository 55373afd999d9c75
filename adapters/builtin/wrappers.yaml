# Built-in tools that contain another call. Policy evaluates that call instead.
call_tool:
  title: Call tool
  description: Call a tool that search_tools found, exactly as if it were listed.
  destructive: true
  input:
    properties:
      name: {type: string, minLength: 1, maxLength: 128}
      arguments: {type: object}
    required: [name]

read_more:
  title: Read more
  description: Get the next records of a result that was cut for its length.
  input:
    properties:
      cursor: {type: string, description: From the end of that result.}
    required: [cursor]
