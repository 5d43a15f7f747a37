// Lists that take several pages.

import { failure, note } from "./parts.js";
import { choose, html, useRef } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {{ items: unknown[], next: string | null, caption?: string }} Page */

/**
 * A page of a list that is all at hand. Its cursor is the number of items before it.
 * @type {<Item>(all: Item[], cursor: string | undefined, size: number) => { items: Item[], next: string | null, caption?: string }}
 */
export function pageOf(all, cursor, size) {
  const first = Math.max(0, parseInt(cursor ?? "") || 0);
  const [items, end] = [all.slice(first, first + size), first + size];
  const caption = items.length ? `${first + 1} to ${first + items.length} of ${all.length}` : undefined;
  return { items, next: end < all.length ? String(end) : null, caption: all.length > size ? caption : undefined };
}

/**
 * @typedef {object} PagedProps
 * @property {string} name The choice that holds the cursor.
 * @property {string | undefined} cursor
 * @property {{ data?: Page, error?: Error }} live
 * @property {string} none What to say if the whole list is empty.
 * @property {(page: any, whenEmpty: string) => View} draw
 */

/**
 * A page of a list, under buttons that stay in view. The rows stay until the next ones come, so nothing jumps.
 * @type {(props: PagedProps) => View}
 */
export function Paged({ name, cursor, live: { data, error }, none, draw }) {
  const box = useRef(/** @type {HTMLElement} */ (/** @type {unknown} */ (null)));
  const earlier = useRef(/** @type {Map<string, string | undefined>} */ (new Map()));
  const last = useRef({ rows: note("Loading…"), hasPages: false });
  if (error) last.current.rows = failure(error);
  if (data) {
    const whenEmpty = data.next ? "None on this page." : cursor ? "No more. The rest are on earlier pages." : none;
    last.current = { rows: draw(data, whenEmpty), hasPages: last.current.hasPages || Boolean(data.next) };
    if (data.next) earlier.current.set(data.next, cursor);
  }
  // A disabled button would drop the focus.
  /** @type {(text: string, leadsOn: unknown, to: string | undefined) => View} */
  const step = (text, leadsOn, to) => {
    const go = () => {
      choose({ [name]: to });
      box.current.firstElementChild?.scrollIntoView({ block: "nearest" });
    };
    return html`<button type="button" aria-disabled=${!leadsOn} onClick=${() => leadsOn && go()}>${text}</button>`;
  };
  const buttons = (cursor || last.current.hasPages) && [
    step("First page", cursor, undefined),
    step("Previous page", cursor && earlier.current.has(cursor), earlier.current.get(cursor ?? "")),
    step("Next page", data?.next, data?.next ?? undefined),
  ];
  return html`<div ref=${box}>
    <div></div>
    <div class="controls pager">${buttons}<span class="note">${data?.caption}</span></div>
    <div aria-busy=${!data && !error} inert=${!data && !error}>${last.current.rows}</div>
  </div>`;
}

/**
 * The same for a list that is all at hand.
 * @type {(props: Omit<PagedProps, "live"> & { live: { data?: unknown[], error?: Error }, size: number }) => View}
 */
export function PagedList({ live: { data, error }, size, ...props }) {
  return html`<${Paged} live=${{ data: data && pageOf(data, props.cursor, size), error }} ...${props} />`;
}
