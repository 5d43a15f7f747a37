// One user's fleet: choosing the user, and the fields and tags that there are to choose from.

import { lengthOf, quoted, rfc3339 } from "./format.js";
import { DraftBox, button, note, section, select, shown } from "./parts.js";
import { call, gather, noneIfPastLifetime, path } from "./server.js";
import { html, link, useDefault, useLive } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {{ user: string, devices: number, choices: import("./state.js").Choices, userBox: View }} OwnerProps */
/** @typedef {{ from: number, to: number }} Range */
/** @typedef {{ id: string, tags?: Record<string, string>, named_by?: Record<string, string> }} Device */

/** Only these are looked at for tags to suggest. Others can be typed. */
const MOST_SERIES = 5_000;

/**
 * Draws a page for the chosen user, or else the first who has devices.
 * @type {(props: { name: string, Page: (props: OwnerProps) => View, choices: import("./state.js").Choices }) => View}
 */
export function ForOwner({ name, Page, choices }) {
  /** @type {import("./state.js").Live<{ id: string, devices: number }[]>} */
  const live = useLive("owners", (signal) => call("/_local/owners", { signal }));
  const user = useDefault("user", choices, live.data?.[0]?.id);
  return shown(live, (owners) => {
    if (user === undefined) return section("No devices yet", note(html`<a href="#devices">Send a first reading.</a>`));
    const counts = new Map([[user, 0], ...owners.map(({ id, devices }) => /** @type {const} */ ([id, devices]))]);
    const options = [...counts].sort().map(([id, count]) => [id, `${quoted(id)} (${count})`]);
    const { from, to, zone } = choices;
    const userBox = select("User", user, options, (user) => (location.hash = link(name, { user, from, to, zone })));
    return html`<${Page} key=${user} devices=${counts.get(user)} ...${{ user, choices, userBox }} />`;
  });
}

/** @type {(user: string, route: string, range: Range, query: import("./server.js").Query) => string} */
export const inRange = (user, route, { from, to }, query) =>
  path(["v1", "users", user, route], { from: rfc3339(from), to: rfc3339(to), ...query });

/**
 * A user's devices, and what their last readings in a range have. `types` has the fields that can be charted.
 * @param {string} user
 * @param {Range} range
 * @param {AbortSignal} signal
 */
export async function loadVocabulary(user, range, signal) {
  const state = (/** @type {string | undefined} */ by) =>
    gather(inRange(user, "state", range, { by }), MOST_SERIES, { signal }).catch(noneIfPastLifetime);
  const [listed, series] = await Promise.all([
    gather(path(["v1", "users", user, "devices"]), Infinity, { signal }),
    state(undefined),
  ]);
  /** @type {Device[]} */
  const devices = listed.items;
  /** @type {Map<string, string>} */
  const types = new Map();
  for (const item of series.next ? (await state("")).items : series.items) {
    for (const [name, { value }] of Object.entries(item.fields)) {
      if (typeof value === "boolean") types.set(name, "boolean");
      else if (typeof value !== "string" && !types.has(name)) types.set(name, "number");
    }
  }
  const sources = [...devices.flatMap((it) => [it.tags, it.named_by]), ...series.items.map((item) => item.tags)];
  const tags = sources.flatMap((tags) => Object.entries(tags ?? {}));
  return {
    devices,
    types,
    names: [...new Set(tags.map(([name]) => name))].sort(),
    tags: [...new Set(tags.map((tag) => tag.join(":")))].sort(),
  };
}

/**
 * Also has the fields whose last value is a text, or which only summaries still hold. It reads the whole range.
 * @type {typeof loadVocabulary}
 */
export async function loadWholeVocabulary(user, range, signal) {
  const every = range.to - range.from > lengthOf("2d") ? "1d" : "1h";
  const [words, counts] = await Promise.all([
    loadVocabulary(user, range, signal),
    gather(inRange(user, "summary", range, { every, by: "", stat: "count" }), Infinity, { signal }),
  ]);
  for (const name of counts.items.flatMap((item) => Object.keys(item.fields)))
    if (!words.types.has(name)) words.types.set(name, "number");
  return words;
}

/**
 * The first `:` ends the name, as in the API.
 * @type {(tag: string) => [string, string]}
 */
export function splitTag(tag) {
  const [name, text = ""] = tag.split(/:(.*)/s);
  return [name, text];
}

/** @type {(tags: string[], known: string[] | undefined, onChange: (tags: string[]) => void) => View[]} */
export function tagsBox(tags, known = [], onChange) {
  // People type a space after the colon, as the pages show one.
  const tidy = (/** @type {string} */ tag) => (known.includes(tag) ? tag : tag.replace(/\s*:\s*/, ":"));
  const add = (/** @type {string} */ tag) => tag && onChange([...new Set([...tags, tidy(tag)])]);
  return [
    html`<${DraftBox} label="Add a tag" value="" hint="name:text" suggestions=${known} onDone=${add} />`,
    tags.map((tag) => button(`${quoted(tag)} ✕`, () => onChange(tags.filter((other) => other !== tag)))),
  ];
}
