import { call, chooser, live, make, note, section, table } from "./page.js";

/** @type {(visit: import("./page.js").Visit) => Promise<Node[]>} */
export async function tables({ choice }) {
  /** @type {string[]} */
  const names = await call("/_local/tables");
  const name = choice.get("table") ?? "ShardTable";
  const path = `/_local/tables/${encodeURIComponent(name)}`;
  const { counts, complete } = await call(path);
  const types = Object.keys(counts);
  const type = types.find((known) => known === choice.get("type")) ?? types[0] ?? "";
  /** @type {Record<string, unknown>[]} */
  const items = (await call(`${path}?type=${encodeURIComponent(type)}`)).items;

  const present = new Set(items.flatMap(Object.keys));
  const columns = [...new Set([...["pk", "sk"].filter((key) => present.has(key)), ...present])].filter(
    (column) => column !== "type",
  );
  /** @type {(value: unknown) => string} */
  const text = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
  const controls = [
    chooser(
      "Table",
      "table",
      name,
      names.map((id) => [id]),
    ),
  ];
  if (type)
    controls.push(
      chooser(
        "Type",
        "type",
        type,
        types.map((known) => [known, `${known} (${counts[known]}${complete ? "" : "+"})`]),
      ),
    );
  return [
    make("div", { className: "controls" }, ...controls),
    section(
      "Items",
      table(
        columns,
        items.map((item) => columns.map((column) => text(item[column]))),
        "This table is empty.",
      ),
      note(items.length < counts[type] ? `Only the first ${items.length} are shown.` : ""),
      note(complete ? "" : "The table is large, so only its start was scanned."),
    ),
  ];
}

/** @type {(visit: import("./page.js").Visit) => Promise<Node[]>} */
export async function streams({ signal }) {
  /** @type {() => Promise<{ triggers: { function: string, lag_seconds: number, delivered: number }[], set_aside: string[] }>} */
  const load = () => call("/_local/streams");
  const status = live(signal, load, ({ triggers, set_aside: batches }) => {
    const rows = triggers.map((trigger) => [trigger.function, `${trigger.lag_seconds} s`, String(trigger.delivered)]);
    const advice = note(batches.length ? `Fix the cause, then run: evenkeel replay --url ${location.origin}` : "");
    const parts = [
      section("Triggers", table(["Function", "Lag", "Records since the start"], rows, "")),
      section(
        "Set-aside batches",
        table(
          ["Object"],
          batches.map((key) => [key]),
          "Nothing is set aside.",
        ),
        advice,
      ),
    ];
    return [make("div", { className: "columns" }, ...parts)];
  });
  return [status];
}
