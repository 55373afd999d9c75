// Shows a tool's result in an MCP Apps host. Text enters the page only through `element`, as text nodes.

/** @typedef {null | boolean | string | Value[] | { [name: string]: Value }} Value */
/** @typedef {{ [name: string]: Value }} Fields */
/** @typedef {{ reason: string, url?: string }} Refusal */
/**
 * @typedef {{
 *   content?: { text?: string }[], isError?: boolean,
 *   _meta?: { "countersign/call_id"?: string, "countersign/refusal"?: Refusal, "countersign/masked"?: string[],
 *     "countersign/more"?: string, "countersign/replay"?: boolean }
 * }} Result
 */
/**
 * @typedef {{
 *   theme?: string, styles?: { variables?: Record<string, string | undefined> },
 *   toolInfo?: { tool: { name: string, title?: string } }
 * }} HostContext
 */
/** @typedef {{ hostContext?: HostContext, hostCapabilities: { openLinks?: object, serverTools?: object } }} Host */

const mostRows = 200;
const mostColumns = 40;
const leadingFields = ["id", "number", "code", "name", "title", "state"];

/** @type {Record<string, [words: string, tone: string]>} */
const states = {
  awaiting_approval: ["Waiting for approval", "warn"],
  approval_required: ["Waiting for approval", "warn"],
  sending: ["Being sent", "warn"],
  unknown: ["Outcome unknown", "warn"],
  outcome_unknown: ["Outcome unknown", "warn"],
  partial: ["Partly written", "warn"],
  partially_written: ["Partly written", "warn"],
  erp_rejected: ["Rejected by the ERP", "bad"],
  erp_unavailable: ["The ERP is unavailable", "bad"],
  done: ["Done", "good"],
};

const { view, console: consoleURL = "" } = document.body.dataset;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** @type {Host} */
let host = { hostCapabilities: {} };
let title = "";

/** @type {Map<number, (reply: { result?: unknown, error?: { message: string } }) => void>} */
const awaited = new Map();
let lastID = 0;

/** @param {object} message */
function post(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*"); // a sandboxed page cannot know its host's origin
}

/**
 * @param {string} method
 * @param {object} params
 * @returns {Promise<unknown>}
 */
function request(method, params) {
  return new Promise((resolve, reject) => {
    awaited.set(++lastID, ({ result, error }) => (error ? reject(new Error(error.message)) : resolve(result)));
    post({ id: lastID, method, params });
  });
}

/**
 * @param {string} kind a tag, and its classes after dots
 * @param {(Node | string)[]} children
 */
function element(kind, ...children) {
  const [tag = "", ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/** Spells out the controls that could reorder digits or hide words. @param {string} words */
function text(words) {
  const spelt = (/** @type {string} */ control) =>
    `[U+${control.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}]`;
  return element("bdi", words.replace(/\p{Bidi_Control}/gu, spelt));
}

/** Turns customerName into "Customer name". @param {string} name */
function label(name) {
  const words = name
    .replace(/([a-z\d])([A-Z][a-z])/g, (_, end, start) => `${end} ${start.toLowerCase()}`)
    .replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** The host has rounded the numbers in structuredContent, so they come from the text, as strings. @param {string} json */
function parseExactly(json) {
  const quoted = json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, (token) =>
    token[0] === '"' ? token : `"${token}"`,
  );
  return /** @type {Fields} */ (JSON.parse(quoted));
}

/** @param {Value | undefined} value @returns {value is Fields} */
const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {Value | undefined} value @returns {value is Fields[]} */
const isTable = (value) => Array.isArray(value) && value.length > 0 && value.every(isRecord);

/** @param {string[]} names */
function inOrder(names) {
  return [...new Set([...leadingFields.filter((name) => names.includes(name)), ...names])];
}

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @param {Value | undefined} value @returns {HTMLElement} */
function valueElement(value) {
  if (isRecord(value)) {
    return fieldList(value);
  }
  if (isTable(value)) {
    return element("details", element("summary", counted(value.length, "record")), ...table(value));
  }
  if (Array.isArray(value) && value.length > 0) {
    const list = element("div");
    for (const one of value) {
      list.append(element("div", valueElement(one)));
    }
    return list;
  }
  if (typeof value === "boolean") {
    return text(value ? "Yes" : "No");
  }
  return typeof value === "string" && value !== "" ? text(value) : element("span.soft", "–");
}

/** @param {Fields} fields */
function fieldList(fields) {
  const list = element("dl");
  for (const name of inOrder(Object.keys(fields))) {
    list.append(element("dt", text(label(name))), element("dd", valueElement(fields[name])));
  }
  return list;
}

/** @param {Fields[]} records */
function table(records) {
  const rows = records.slice(0, mostRows).map((record) => new Map(Object.entries(record)));
  const names = inOrder(rows.flatMap((row) => [...row.keys()]));
  const columns = names.slice(0, mostColumns).map((name) => {
    const figures = name !== "id" && rows.every((row) => /^(-?\d+(\.\d+)?)?$/.test(cellText(row.get(name))));
    return { name, style: figures ? ".figure" : "" };
  });
  const head = element("tr", ...columns.map(({ name, style }) => element(`th${style}`, text(label(name)))));
  const body = rows.map((row) =>
    element("tr", ...columns.map(({ name, style }) => element(`td${style}`, valueElement(row.get(name))))),
  );
  const frame = element("div.scrolls", element("table", element("thead", head), element("tbody", ...body)));
  frame.tabIndex = 0;
  if (rows.length === records.length && columns.length === names.length) {
    return [frame];
  }
  return [
    frame,
    note(`This shows ${rows.length} of ${records.length} records, and ${columns.length} of ${names.length} fields.`),
  ];
}

/** @param {Value | undefined} value */
const cellText = (value) => (typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? ""));

/** @param {string} words */
const note = (words) => element("p.soft", text(words));

/** Its own fields come first, then each list of records as a table. @param {Fields} fields */
function recordLayout(fields) {
  const entries = Object.entries(fields).filter(([name]) => name !== "nextCursor");
  const own = entries.filter(([, value]) => !isTable(value));
  return [
    ...(own.length > 0 ? [fieldList(Object.fromEntries(own))] : []),
    ...entries.flatMap(([name, value]) => (isTable(value) ? [element("h2", text(label(name))), ...table(value)] : [])),
  ];
}

/** @param {Fields} fields */
function tableLayout(fields) {
  const { items, ...others } = fields;
  if (isTable(items)) {
    return [note(counted(items.length, "record")), ...table(items), ...recordLayout(others)];
  }
  return Array.isArray(items) && items.length === 0
    ? [note("Nothing was found."), ...recordLayout(others)]
    : recordLayout(fields);
}

/** Takes what get_call and withdraw_call report. @param {Fields} report */
function approvalLayout({ id, state, message, url, result, tool }) {
  if (typeof tool === "string") {
    title = label(tool);
  }
  return [
    badge(cellText(state)),
    ...(message ? [element("p", valueElement(message))] : []),
    ...(isRecord(result) ? recordLayout(result) : []),
    ...nextSteps(cellText(state), cellText(id), cellText(url)),
  ];
}

/**
 * A refusal's text has its message, then a line that says what was written and advises the model.
 * @param {Refusal} refusal @param {string[]} lines @param {string} callID
 */
function refusalLayout({ reason, url = "" }, lines, callID) {
  const advice = lines.findLastIndex((line) => !/^(url|retry_after_s|call_id): /.test(line));
  const message = lines.slice(0, advice).join("\n");
  return [
    badge(reason),
    element("p", text(message.slice(message.indexOf(": ") + 2))),
    note(lines[advice]?.replace(/\. .*/, ".") ?? ""),
    ...nextSteps(reason, callID, url),
  ];
}

/** @param {string} state */
function badge(state) {
  const [words, tone] = states[state] ?? [label(state), "bad"];
  return element(`p.state.${tone}`, words);
}

/** @param {string} state @param {string} callID @param {string} url */
function nextSteps(state, callID, url) {
  const steps = url.startsWith(`${consoleURL}/`) ? [link("button.first", "Open in the console", url)] : [];
  if (states[state]?.[1] === "warn" && host.hostCapabilities.serverTools) {
    steps.push(button("button", "Check again", () => checkAgain(callID)));
  }
  return steps.length > 0 ? [element("div.row", ...steps)] : [];
}

/** Each check is an audited call, so nothing polls. @param {string} id */
async function checkAgain(id) {
  const result = /** @type {Result} */ (await request("tools/call", { name: "get_call", arguments: { id } }));
  if (result.isError) {
    throw new Error("The state could not be checked just now.");
  }
  show(result, approvalLayout);
}

/** @param {string} kind @param {string} words @param {() => Promise<void>} act */
function button(kind, words, act) {
  const made = element(kind, words);
  made.addEventListener("click", () => act().catch((error) => made.after(note(String(error.message)))));
  return made;
}

/** Only the host can open a page. Where it does not, the person gets the address. @param {string} kind @param {string} words @param {string} url */
function link(kind, words, url) {
  if (!host.hostCapabilities.openLinks) {
    return text(url);
  }
  return button(kind, words, async () => {
    const { isError } = /** @type {{ isError?: boolean }} */ (
      await request("ui/open-link", { url }).catch(() => ({ isError: true }))
    );
    if (isError) {
      throw new Error(`Open ${url}`);
    }
  });
}

/** @param {Result} result @param {(fields: Fields) => HTMLElement[]} layout */
function show({ content = [], _meta: meta = {} }, layout) {
  const [organisation = "", ...lines] = (content[0]?.text ?? "").split("\n");
  const { "countersign/refusal": refusal, "countersign/call_id": callID = "", "countersign/masked": masked } = meta;
  const fields = !refusal && lines[0]?.startsWith("{") ? parseExactly(lines[0]) : undefined;
  // A host may make up an error of its own, or drop _meta.
  const body = refusal
    ? refusalLayout(refusal, lines, callID)
    : fields
      ? layout(fields)
      : [element("p", text(lines.join("\n")))];
  const notes = [
    (fields?.nextCursor || meta["countersign/more"]) && "There are more records than these.",
    meta["countersign/replay"] && "This is the result of an earlier call. Nothing was written again.",
    masked && `Hidden from you by policy: ${masked.join(", ")}`,
  ];
  const subject = fields && layout === approvalLayout ? cellText(fields.id) : callID;
  main.replaceChildren(
    element("header", note(organisation), element("h1", text(title || "Result"))),
    ...body,
    ...notes.flatMap((words) => (words ? [note(words)] : [])),
    element("footer.row", note(subject && `Call ${subject}`), link("button", "Console", `${consoleURL}/`)),
  );
}

/** @param {HostContext} context */
function adopt({ theme, styles, toolInfo }) {
  const { style } = document.documentElement;
  if (theme) {
    style.colorScheme = theme;
  }
  for (const [name, value] of Object.entries(styles?.variables ?? {})) {
    style.setProperty(name, value ?? null);
  }
  title ||= toolInfo?.tool.title ?? "";
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") {
    return;
  }
  const { id, method, params } = data;
  switch (method) {
    case undefined:
      awaited.get(id)?.(data);
      awaited.delete(id);
      break;
    case "ui/notifications/tool-input":
      if (host.hostContext?.toolInfo?.tool.name === "call_tool") {
        title = label(String(params.arguments?.name ?? ""));
      }
      break;
    case "ui/notifications/tool-result":
      show(params, view === "approval" ? approvalLayout : view === "table" ? tableLayout : recordLayout);
      break;
    case "ui/notifications/tool-cancelled":
      main.replaceChildren(note("No result arrived. If this was a write, it may still have been made."));
      break;
    case "ui/notifications/host-context-changed":
      adopt(params);
      break;
    case "ping":
    case "ui/resource-teardown":
      post({ id, result: {} });
      break;
    default:
      if (id !== undefined) {
        post({ id, error: { code: -32601, message: "Method not found" } });
      }
  }
});

const hello = { appInfo: { name: "countersign", version: "1" }, appCapabilities: {}, protocolVersion: "2026-01-26" };
host = /** @type {Host} */ (await request("ui/initialize", hello));
adopt(host.hostContext ?? {});
post({ method: "ui/notifications/initialized", params: {} });
new ResizeObserver(() => {
  post({ method: "ui/notifications/size-changed", params: { height: Math.ceil(main.getBoundingClientRect().height) } });
}).observe(main);
