// Runs before each script. It hides the worker's functions, and offers countersign and console in their place.
// A script that changes the built-ins can spoil only its own run: the worker checks all that it is handed.
{
  const { ask, end, calculate } = globalThis;
  delete globalThis.ask;
  delete globalThis.end;
  delete globalThis.calculate;
  const { parse, stringify } = JSON;

  // Left to itself, JSON turns NaN into null and a Map into {}, and refuses a BigInt.
  const encode = (value, notFinite) =>
    stringify(value, (key, part) => {
      switch (typeof part) {
        case "string":
          return part.toWellFormed();
        case "bigint":
          return String(part);
        case "number":
          return Number.isFinite(part) ? part : notFinite(part, key);
        case "object":
          if (part instanceof Error) return { ...part, message: part.message };
          if (part instanceof Map) return Object.fromEntries(part);
          if (part instanceof Set) return [...part];
          if (part instanceof Promise) throw new TypeError("a promise is not data; await it first");
      }
      return part;
    });

  const refuseNumber = (number, key) => {
    throw new TypeError(`${key} is ${number}, which cannot be sent`);
  };

  const show = (value) => (typeof value === "string" || value instanceof Error ? String(value) : String(encode(value, String)));

  const request = (kind, name, text = "") => {
    if (typeof name !== "string") throw new TypeError(`countersign.${kind} takes a string first`);
    const reply = ask(kind, name, text);
    if (reply[0] === "!") throw Object.assign(new Error(), parse(reply.slice(1)));
    return parse(reply);
  };

  const exactly = (operation) => (a, b) => calculate(operation, encode([a, b], String));
  const add = exactly("add");

  globalThis.countersign = {
    call: (name, args) => request("call", name, encode(args ?? {}, refuseNumber)),
    spec: (name) => request("spec", name),
    search: (query) => request("search", query),
    decimal: {
      add,
      sub: exactly("sub"),
      mul: exactly("mul"),
      div: exactly("div"),
      round: exactly("round"),
      cmp: (a, b) => Number(exactly("cmp")(a, b)),
      sum: (list) => list.reduce((total, each) => add(total, each), "0"),
    },
  };

  const log = (...values) => void ask("log", "", values.map(show).join(" "));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log };

  const run = async (code) => {
    try {
      // The code starts on line 1, so that errors name its own lines.
      end("returned", encode(await (0, eval)(`(async function () {${code}\n})`)(), String) ?? "");
    } catch (error) {
      let said = ["something that cannot be shown"];
      try {
        said = [show(error), String(error?.stack), String(error?.call_id ?? "")];
      } finally {
        end("threw", ...said);
      }
    }
  };

  globalThis.run = (code) => {
    delete globalThis.run;
    run(code);
  };
}
