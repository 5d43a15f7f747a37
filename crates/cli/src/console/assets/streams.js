// The stream triggers, and the batches of records that could not be processed.

import { shortTime } from "./format.js";
import { button, note, numbered, pager, section, shown, table, useOutcome } from "./parts.js";
import { call, path } from "./server.js";
import { address, choose, html, link, useLive, useState } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {{ function: string, lag_seconds: number, unread_seconds: number, delivered: number, failure: string | null }} Trigger */
/** @typedef {{ cause: string, at: string | null, records: { event: string, keys: string, item: string }[] }} Batch */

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
  const [outcome, report] = useOutcome();
  /** @type {(key: string) => import("./parts.js").Row} */
  const batchRow = (key) => ({
    key,
    cells: [html`<a href=${link("streams", { batch: key, after })} title=${key}>${key}</a>`],
  });
  return shown(live, ({ triggers, set_aside: all }) => {
    const keys = all.filter((key) => key > (after ?? "")).sort();
    const page = keys.slice(0, BATCHES_PER_PAGE);
    const advice = `Fix the cause, then open one to replay it, or run: evenkeel replay --url ${location.origin}`;
    return html`<div class="columns">
        ${section("Triggers", table(["Function", "Lag", "Records since the start"], numbered(triggers.map(triggerRow)), ""))}
        ${section(
          "Set-aside batches",
          table(["Batch"], page.map(batchRow), after ? "No more." : "Nothing is set aside."),
          pager("after", after, keys.length > page.length ? page.at(-1) : null),
          all.length > 0 && note(advice),
        )}
      </div>
      ${outcome} ${batch && html`<${OpenBatch} key=${batch} name=${batch} report=${report} />`}`;
  });
}

/** @type {(props: { name: string, report: (action: Promise<string>) => Promise<void> }) => View} */
function OpenBatch({ name, report }) {
  const url = path(["_local", "set-aside"], { key: name });
  /** @type {import("./state.js").Live<Batch>} */
  const live = useLive(url, (signal) => call(url, { signal }), "a batch never changes");
  const [step, setStep] = useState(/** @type {"choosing" | "confirming" | "working"} */ ("choosing"));
  /** @type {(method: string, done: string) => Promise<void>} */
  const finish = async (method, done) => {
    setStep("working");
    const close = () => {
      // The user may have opened another batch in the meantime.
      if (address().choices.batch === name) choose({ batch: undefined });
      return `${done} ${name}.`;
    };
    await report(call(url, { method }).then(close));
    setStep("choosing");
  };
  // The button that confirms is not where the first one was, so a double click discards nothing.
  const controls = html`<div class="controls">
    ${button("Replay", () => finish("POST", "Replayed"), step !== "choosing")}
    ${button("Discard", () => setStep("confirming"), step !== "choosing")}
    ${
      step === "confirming" && [
        button("Keep it", () => setStep("choosing")),
        button("Delete its records for good", () => finish("DELETE", "Discarded")),
      ]
    }
  </div>`;
  return section(
    "Batch",
    note(name),
    shown(live, ({ cause, at, records }) => [
      html`<p>Cause: ${cause}</p>`,
      at && note(`Set aside at ${shortTime(at)} UTC.`),
      controls,
      table(
        ["Event", "Keys", "Item"],
        numbered(records.map(({ event, keys, item }) => [event, keys, html`<span class="wrapped">${item}</span>`])),
        "It has no records.",
      ),
    ]),
  );
}
