// Building blocks. Text only ever enters the page as a text node.

/** @typedef {Node | string} Child */
/** @typedef {{ choice: URLSearchParams, signal: AbortSignal }} Visit */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @type {(text: string) => HTMLElement} */
export const note = (text) => make("p", { className: "note" }, text);

/** @type {(error: unknown) => HTMLElement} */
export const failure = (error) =>
  make("p", { className: "error", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const section = (title, ...children) =>
  make("section", { ariaLabel: title }, make("h2", {}, title), ...children);

/** @type {(text: string, onclick: () => void) => HTMLElement} */
export const button = (text, onclick) => make("button", { type: "button", onclick }, text);

/** @type {(time: string) => string} */
export const when = (time) => time.slice(0, 19).replace("T", " ");

/** @type {(headings: string[], rows: Child[][], whenEmpty: string) => HTMLElement} */
export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return note(whenEmpty);
  const head = make("tr", {}, ...headings.map((heading) => make("th", { scope: "col" }, heading)));
  /** @type {(cell: Child) => HTMLElement} */
  const cell = (content) => make("td", { title: typeof content === "string" ? content : "" }, content);
  const body = rows.map((row) => make("tr", {}, ...row.map(cell)));
  return make("div", { className: "scroll" }, make("table", {}, make("thead", {}, head), make("tbody", {}, ...body)));
}

/**
 * A control for one of the address's choices, so that a reload or the back button keeps it.
 * @type {(label: string, name: string, value: string, options?: string[][]) => HTMLElement}
 */
export function chooser(label, name, value, options) {
  const choices = (options ?? []).map(([id, text]) => make("option", { value: id }, text ?? id));
  const control = options ? make("select", { name }, ...choices) : make("input", { name, autocapitalize: "off" });
  control.value = value;
  control.ariaLabel = label;
  control.onchange = () => {
    const [page, query] = location.hash.split("?");
    const choice = new URLSearchParams(query);
    choice.set(name, control.value);
    location.hash = `${page || "#devices"}?${choice}`;
  };
  return make("label", {}, label, control);
}

/** @type {(path: string, method?: string) => Promise<any>} */
export async function call(path, method = "GET") {
  const response = await fetch(path, { method, headers: { "cache-control": "no-cache" } }).catch(() => {
    throw new Error("The server does not answer. Is evenkeel still running?");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.detail ?? `The server answered ${response.status}.`);
  return body;
}

/** @type {(...segments: string[]) => string} */
export const route = (...segments) => `/v1/${segments.map(encodeURIComponent).join("/")}`;

/**
 * Keeps a part of the page up to date. It is redrawn only when its data changes, which keeps the focus.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child[]} draw
 * @returns {HTMLElement}
 */
export function live(signal, load, draw) {
  const part = make("div", {}, note("Loading…"));
  let shown = "";
  const refresh = async () => {
    try {
      const data = await load();
      if (shown !== (shown = JSON.stringify(data))) part.replaceChildren(...draw(data));
    } catch (error) {
      if (shown !== (shown = String(error))) part.replaceChildren(failure(error));
    }
    if (!signal.aborted) setTimeout(refresh, 1000);
  };
  void refresh();
  return part;
}
