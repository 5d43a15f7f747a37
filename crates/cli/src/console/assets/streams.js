// The stream triggers, and the batches of records that could not be processed.

import { shortTime } from "./format.js";
import { PagedList } from "./paging.js";
import { Confirmed, Opened, button, note, numbered, section, shown, table, useOutcome } from "./parts.js";
import { call, path } from "./server.js";
import { address, choose, html, link, useLive, useState } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {{ function: string, lag_seconds: number, unread_seconds: number, delivered: number, failure: string | null }} Trigger */
/** @typedef {{ cause: string, at: string | null, records: { event: string, keys: string, item: string }[] }} Batch */
/** @typedef {{ key: string, cause: string, at: string | null, records: number }} Listed */

const BATCHES_PER_PAGE = 20;
/** A healthy trigger reads many times a second. */
const STALLED_SECONDS = 5;

/** @type {(trigger: Trigger) => View[]} */
function triggerRow({ function: name, lag_seconds: lag, unread_seconds: unread, delivered, failure }) {
  const isStalled = failure !== null || unread >= STALLED_SECONDS;
  const state = `Stalled for ${Math.max(lag, unread)} s: ${failure ?? "no answer yet"}`;
  return [name, isStalled ? html`<span class="error wrapped">${state}</span>` : `${lag} s`, String(delivered)];
}

/** @type {(props: { choices: import("./state.js").Choices }) => View} */
export function Streams({ choices: { batch, after } }) {
  /** @type {import("./state.js").Live<{ triggers: Trigger[], set_aside: string[] }>} */
  const live = useLive("streams", (signal) => call("/_local/streams", { signal }));
  const keys = JSON.stringify(live.data?.set_aside);
  /** @type {import("./state.js").Live<Listed[]>} */
  const listed = useLive("batches", (signal) => call("/_local/set-aside/all", { signal }), keys ?? "not known yet");
  const [outcome, report] = useOutcome(batch);
  /** @type {(batch: Listed) => import("./parts.js").Row} */
  const batchRow = ({ key, at, cause, records }) => ({
    key,
    cells: [
      at ? shortTime(at) : "Not known",
      cause,
      String(records),
      html`<a class="text" href=${link("streams", { batch: key, after })}>${key}</a>`,
    ],
  });
  /** @type {(page: { items: Listed[] }, whenEmpty: string) => View} */
  const draw = ({ items }, whenEmpty) =>
    table(["Time (UTC)", "Cause", "Records", "Batch"], items.map(batchRow), whenEmpty);
  const advice = `Fix the cause, then open one to replay it, or run: evenkeel replay --url ${location.origin}`;
  return shown(live, ({ triggers, set_aside: all }) => [
    section("Triggers", table(["Function", "Lag", "Records since the start"], numbered(triggers.map(triggerRow)), "")),
    outcome,
    batch && html`<${OpenBatch} key=${batch} name=${batch} report=${report} />`,
    section(
      "Set-aside batches",
      html`<${PagedList}
        name="after"
        cursor=${after}
        live=${listed}
        size=${BATCHES_PER_PAGE}
        draw=${draw}
        none="Nothing is set aside."
      />`,
      all.length > 0 && note(advice),
    ),
  ]);
}

/** @type {(props: { name: string, report: (action: Promise<string>) => Promise<void> }) => View} */
function OpenBatch({ name, report }) {
  const url = path(["_local", "set-aside"], { key: name });
  /** @type {import("./state.js").Live<Batch>} */
  const live = useLive(url, (signal) => call(url, { signal }), "a batch never changes");
  const [isWorking, setWorking] = useState(false);
  /** @type {(method: string, done: string) => Promise<void>} */
  const finish = async (method, done) => {
    setWorking(true);
    const close = () => {
      // The user may have opened another batch in the meantime.
      if (address().choices.batch === name) choose({ batch: undefined });
      return `${done} ${name}.`;
    };
    await report(call(url, { method }).then(close));
    setWorking(false);
  };
  const discard = () => finish("DELETE", "Discarded");
  const contents = shown(live, ({ cause, at, records }) => [
    html`<p>Cause: ${cause}</p>`,
    at && note(`Set aside at ${shortTime(at)} UTC.`),
    html`<div class="controls">
      ${button("Replay", () => finish("POST", "Replayed"), isWorking)}
      <${Confirmed} text="Discard" sure="Delete its records for good" act=${discard} isDisabled=${isWorking} />
    </div>`,
    table(
      ["Event", "Keys", "Item"],
      numbered(records.map(({ event, keys, item }) => [event, keys, html`<span class="wrapped">${item}</span>`])),
      "It has no records.",
    ),
  ]);
  return html`<${Opened} title="Batch" close=${() => choose({ batch: undefined })}>${note(name)}${contents}<//>`;
}
