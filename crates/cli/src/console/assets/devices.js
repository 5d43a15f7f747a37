// The fleet, and one device of it.

import { FIRST_READING } from "./examples.js";
import { ago, isZone, shortTime } from "./format.js";
import { Load } from "./load.js";
import { DraftBox, failure, note, pager, section, shown, table, textBox } from "./parts.js";
import { Readings, ReadingsTable } from "./readings.js";
import { call, path } from "./server.js";
import { choose, html, link, useLive } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {{ choices: import("./state.js").Choices }} Props */
/** @typedef {{ id: string, owner: string, tags: Record<string, string>, last_time?: string, failure?: string }} Listed */

const ZONES = html`<datalist id="zones">
  ${["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => html`<option value=${zone} />`)}
</datalist>`;

/** @type {(props: Props) => View} */
export const Devices = ({ choices }) =>
  choices.device ? html`<${Device} key=${choices.device} choices=${choices} />` : html`<${Fleet} choices=${choices} />`;

/** @type {(props: Props) => View} */
function Fleet({ choices: { search = "", after } }) {
  const url = path(["_local", "devices"], { search, after });
  /** @type {import("./state.js").Live<{ items: Listed[], next: string | null, found: number, all: number, now: string }>} */
  const live = useLive(url, (signal) => call(url, { signal }));
  if (live.data?.all === 0) {
    const importing = `evenkeel import readings FILE --device boiler --owner ann --url ${location.origin}`;
    const steps = [note("Send a first reading:"), html`<pre>${FIRST_READING}</pre>`, note("Or load a file:")];
    return section("No devices yet", ...steps, html`<pre>${importing}</pre>`);
  }
  /** @type {(device: Listed, now: string) => import("./parts.js").Row} */
  const row = ({ id, owner, tags, last_time: time, failure: cause }, now) => ({
    key: id,
    cells: [
      html`<a href=${link("devices", { device: id })} title=${id}>${id}</a>`,
      owner,
      Object.entries(tags)
        .map((tag) => tag.join(": "))
        .join(", "),
      cause ? html`<span class="error">${cause}</span>` : time ? shortTime(time) : "None",
      time ? ago(time, Date.parse(now)) : "",
    ],
  });
  const onSearch = (/** @type {string} */ search) =>
    choose({ search: search || undefined, after: undefined }, { isTyping: true });
  return section(
    "Devices",
    html`<div class="controls">${textBox("Search by part of an id", search, onSearch)}</div>`,
    shown(live, ({ items, found, all, now }) => [
      note(search ? `${found} of ${all} devices match.` : `${all} in all.`),
      table(
        ["Device", "Owner", "Tags", "Last reading (UTC)", "How long ago"],
        items.map((device) => row(device, now)),
        "",
      ),
    ]),
    pager("after", after, live.data?.next),
  );
}

/** @type {(props: Props) => View} */
function Device({ choices }) {
  const { device = "", zone: wanted = "UTC" } = choices;
  const props = { device, choices, zone: isZone(wanted) ? wanted : "UTC" };
  const onZone = (/** @type {string} */ zone) => choose({ zone: zone || undefined });
  return html`<div class="controls">
      <h2 class="title"><a href="#devices">All devices</a> › ${device}</h2>
      <${DraftBox} label="Time zone" value=${wanted} list="zones" onDone=${onZone} />${ZONES}
    </div>
    ${props.zone !== wanted && failure(new Error(`"${wanted}" is no time zone, so times are in UTC. Try Europe/Berlin.`))}
    <div class="columns"><${Readings} ...${props} /><${Load} ...${props} /></div>
    <${ReadingsTable} ...${props} />`;
}
