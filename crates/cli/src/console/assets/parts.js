// What the pages are built from. Text only ever enters a page as a text node.

import { choose, html, useLayoutEffect, useState } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {{ key: string, cells: View[] }} Row */

/** @type {(text: View) => View} */
export const note = (text) => html`<p class="note">${text}</p>`;

/** @type {(error: Error) => View} */
export const failure = (error) => html`<p class="error" role="alert">${error.message}</p>`;

/** @type {(title: string, ...children: View[]) => View} */
export const section = (title, ...children) =>
  html`<section aria-label=${title}>
    <h2>${title}</h2>
    ${children}
  </section>`;

/** @type {(text: string, onClick: () => unknown, isDisabled?: boolean) => View} */
export const button = (text, onClick, isDisabled = false) =>
  html`<button type="button" onClick=${onClick} disabled=${isDisabled}>${text}</button>`;

/**
 * Draws an answer, or says that it is loading or has failed.
 * @type {<Data>(live: import("./state.js").Live<Data>, draw: (data: Data) => View) => View}
 */
export const shown = ({ data, error }, draw) =>
  error ? failure(error) : data === undefined ? note("Loading…") : draw(data);

/**
 * A cell that is too long is cut short, and has its whole text as a tooltip.
 * @type {(headings: string[], rows: Row[], whenEmpty: string) => View}
 */
export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return note(whenEmpty);
  /** @type {(content: View) => View} */
  const cell = (content) => html`<td title=${typeof content === "string" ? content : undefined}>${content}</td>`;
  return html`<div class="scroll">
    <table>
      <thead>
        <tr>
          ${headings.map((heading) => html`<th scope="col" title=${heading}>${heading}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          ({ key, cells }) =>
            html`<tr key=${key}>
              ${cells.map(cell)}
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

/**
 * Rows that are told apart by their place alone.
 * @type {(rows: View[][]) => Row[]}
 */
export const numbered = (rows) => rows.map((cells, number) => ({ key: String(number), cells }));

/**
 * Steps through a list whose cursor is the choice `name`. The browser's back button goes to the page before.
 * @type {(name: string, cursor: string | undefined, next: string | null | undefined) => View}
 */
export const pager = (name, cursor, next) =>
  (cursor || next) &&
  html`<div class="controls pager">
    ${button("First page", () => choose({ [name]: undefined }), !cursor)}
    ${button("Next page", () => choose({ [name]: next ?? undefined }), !next)}
  </div>`;

/** @type {(label: string, value: string, options: string[][], onChoice: (value: string) => void) => View} */
export const select = (label, value, options, onChoice) =>
  html`<label>
    ${label}
    <select aria-label=${label} value=${value} onChange=${(/** @type {any} */ event) => onChoice(event.target.value)}>
      ${options.map(([id, text = id]) => html`<option key=${id} value=${id}>${text}</option>`)}
    </select>
  </label>`;

/**
 * A text box that takes effect with each letter.
 * @type {(label: string, value: string, onInput: (value: string) => void) => View}
 */
export const textBox = (label, value, onInput) =>
  html`<label>
    ${label}
    <input value=${value} autocapitalize="off" onInput=${(/** @type {any} */ event) => onInput(event.target.value)} />
  </label>`;

/**
 * A text box that takes effect on Enter, or when it is left. What is being typed outlasts redraws.
 * @type {(props: { label: string, value: string, hint?: string, list?: string, onDone: (value: string) => void }) => View}
 */
export function DraftBox({ label, value, hint, list, onDone }) {
  const [draft, setDraft] = useState(value);
  useLayoutEffect(() => setDraft(value), [value]);
  return html`<label>
    ${label}
    <input
      value=${draft}
      placeholder=${hint}
      list=${list}
      autocapitalize="off"
      onInput=${(/** @type {any} */ event) => setDraft(event.target.value)}
      onChange=${(/** @type {any} */ event) => onDone(event.target.value.trim())}
    />
  </label>`;
}

/**
 * The outcome of the user's last action, and a function that runs one. It has a fixed height, so nothing moves.
 * @type {() => [View, (action: Promise<string>) => Promise<void>]}
 */
export function useOutcome() {
  const [outcome, setOutcome] = useState(/** @type {View} */ (null));
  return [
    html`<div class="outcome" role="status">${outcome}</div>`,
    (action) => action.then(note, failure).then(setOutcome),
  ];
}
