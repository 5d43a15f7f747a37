// One user's likes, passes, matches and blocks.

import { shortTime } from "./format.js";
import { button, note, pager, section, shown, table, textBox, useOutcome } from "./parts.js";
import { call, path } from "./server.js";
import { choose, html, useLive, useRef, useState } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {Record<string, string>} Item */
/** @typedef {{ label: string, method: string, route: string }} Action */
/** @typedef {{ name: string, title: string, route: string, pending?: string, who: string, time: string, actions: Action[] }} Kind */

const ROWS_PER_PAGE = 6;
/** A finger leaves the list after each tap, so a second tap must still find the rows where they were. */
const LINGER_MILLIS = 800;

/** @type {(label: string, route: string) => Action[]} */
const undo = (label, route) => [{ label, method: "DELETE", route }];
const ANSWERS = [
  { label: "Like", method: "PUT", route: "likes" },
  { label: "Pass", method: "PUT", route: "passes" },
];
const RECEIVED = { route: "liked-by", who: "from", time: "liked_at" };

/** @type {Kind[]} */
const KINDS = [
  {
    name: "matches",
    title: "Matches",
    route: "matches",
    who: "with",
    time: "matched_at",
    actions: undo("Unmatch", "matches"),
  },
  { name: "pending", title: "Pending likes", ...RECEIVED, pending: "true", actions: ANSWERS },
  { name: "received", title: "Likes received", ...RECEIVED, actions: undo("Dismiss", "liked-by") },
  {
    name: "given",
    title: "Likes given",
    route: "likes",
    who: "to",
    time: "liked_at",
    actions: undo("Unlike", "likes"),
  },
  { name: "passes", title: "Passes", route: "passes", who: "to", time: "passed_at", actions: undo("Undo", "passes") },
  {
    name: "blocks",
    title: "Blocks",
    route: "blocks",
    who: "to",
    time: "blocked_at",
    actions: undo("Unblock", "blocks"),
  },
];

/** @type {(props: { choices: import("./state.js").Choices }) => View} */
export function Dating({ choices }) {
  const { user = "ann", other = "bob", note: message = "" } = choices;
  const [outcome, report] = useOutcome();
  /** @type {(method: string, done: string, from: string, route: string, to: string, body?: object) => Promise<void>} */
  const act = (method, done, from, route, to, body) =>
    report(
      from && to
        ? call(path(["v1", "users", from, route, to]), { method, body }).then((answer) =>
            answer?.mutual ? `${done} It is mutual.` : done,
          )
        : Promise.reject(new Error("Name both users first.")),
    );
  /** @type {(from: string, to: string) => Promise<void>} */
  const like = (from, to) =>
    act("PUT", `${from} likes ${to}.`, from, "likes", to, message ? { note: message } : undefined);
  /** @type {(action: Action, whom: string) => Promise<void>} */
  const actOn = ({ label, method, route }, whom) => act(method, `${label}: done for ${whom}.`, user, route, whom);

  // A cursor belongs to one user's list.
  const firstPages = Object.fromEntries(KINDS.map(({ name }) => [name, undefined]));
  const list = (/** @type {Kind} */ kind) =>
    html`<${List}
      key=${[kind.name, user, choices[kind.name]].join("/")}
      kind=${kind}
      user=${user}
      cursor=${choices[kind.name]}
      actOn=${actOn}
    />`;
  return html`<div>
      <div class="controls">
        ${textBox("User", user, (user) => choose({ user, ...firstPages }, { isTyping: true }))}
        ${textBox("Other user", other, (other) => choose({ other }, { isTyping: true }))}
        ${button("Like them", () => like(user, other))} ${button("Be liked by them", () => like(other, user))}
        ${button("Pass on them", () => act("PUT", `${user} passed on ${other}.`, user, "passes", other))}
        ${button("Block them", () => act("PUT", `${other} is blocked.`, user, "blocks", other))}
        ${textBox("Note for a like", message, (note) => choose({ note: note || undefined }, { isTyping: true }))}
      </div>
      ${outcome}
    </div>
    ${user ? html`<div class="columns lists">${KINDS.map(list)}</div>` : note("Name a user.")}`;
}

/**
 * The order of a list's rows. While it `holds`, no row moves: one that has gone keeps its place, and new ones come last.
 * @type {(names: string[] | undefined, holds: boolean) => string[]}
 */
function useSteadyOrder(names, holds) {
  const order = useRef(/** @type {string[]} */ ([]));
  order.current = [...new Set([...(holds ? order.current : []), ...(names ?? [])])];
  return order.current;
}

/** @type {(props: { kind: Kind, user: string, cursor?: string, actOn: (action: Action, whom: string) => Promise<void> }) => View} */
function List({ kind, user, cursor, actOn }) {
  const url = path(["v1", "users", user, kind.route], { pending: kind.pending, limit: ROWS_PER_PAGE, cursor });
  /** @type {import("./state.js").Live<{ items: Item[], next: string | null }>} */
  const live = useLive(url, (signal) => call(url, { signal }));
  const [isPointedAt, setPointedAt] = useState(false);
  const leaving = useRef(0);
  const items = new Map(live.data?.items.map((item) => [item[kind.who], item]));
  const order = useSteadyOrder([...items.keys()], isPointedAt);

  const hasNotes = kind.time === "liked_at";
  const headings = ["User", "Since (UTC)", ...(hasNotes ? ["Note"] : []), "Action"];
  /** @type {(whom: string) => import("./parts.js").Row} */
  const row = (whom) => {
    const item = items.get(whom);
    if (!item) return { key: whom, cells: headings.map((_, column) => (column === 0 ? "Gone from here." : "")) };
    const text = [item.label && `[${item.label}]`, item.note].filter(Boolean).join(" ");
    const buttons = kind.actions.map((action) => button(action.label, () => actOn(action, whom).then(live.reload)));
    return { key: whom, cells: [whom, shortTime(item[kind.time]), ...(hasNotes ? [text] : []), buttons] };
  };
  const enter = () => {
    clearTimeout(leaving.current);
    setPointedAt(true);
  };
  const leave = () => (leaving.current = window.setTimeout(() => setPointedAt(false), LINGER_MILLIS));
  const rows = shown(live, ({ next }) => table(headings, order.map(row), next ? "None on this page." : "None."));
  return section(
    kind.title,
    html`<div class="rows" onPointerEnter=${enter} onPointerLeave=${leave}>${rows}</div>`,
    html`<div class="foot">${pager(kind.name, cursor, live.data?.next)}</div>`,
  );
}
