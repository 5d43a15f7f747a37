import { AMBER, BLUE, RED, chart } from "./chart.js";
import { button, call, chooser, failure, live, make, note, route, section, table, when } from "./page.js";

/** @typedef {{ time: string, values: Record<string, unknown> }} Reading */
/** @typedef {{ at: string, from: number, to: number, reason: string, rate: number | null }} Change */

const BUCKETS = 400;

/** @type {Record<string, string>} */
const REASONS = {
  rate: "The rate neared capacity",
  throttle: "Throttled by its own load",
  quiet: "Quiet for the hold time",
  manual: "Set by hand",
};

/** @type {(time: string) => number} */
const seconds = (time) => Date.parse(time) / 1000;

/** @type {(visit: import("./page.js").Visit) => Promise<Node[]>} */
export async function devices({ choice, signal }) {
  const { items, counts } = await call("/_local/tables/ShardTable?type=device");
  /** @type {string[]} */
  const ids = items.flatMap((/** @type {Record<string, string>} */ item) => item.owner_sk ?? []).sort();
  const device = choice.get("device") || ids.at(-1);
  if (!device) {
    const example = "evenkeel import readings FILE --device boiler --owner ann";
    return [section("No devices yet", note("Load a file, then reload this page:"), make("pre", {}, example))];
  }
  // With too many to list, the id is typed.
  const options = counts.device > items.length ? undefined : [...new Set([...ids, device])].map((id) => [id]);
  const panels = [
    section("Load and shards", ...load(device, signal)),
    section("Readings", ...(await readings(device, signal).catch((error) => [failure(error)]))),
  ];
  return [
    make("div", { className: "controls" }, chooser("Device", "device", device, options)),
    make("div", { className: "columns" }, ...panels),
  ];
}

/** @type {(device: string, signal: AbortSignal) => Node[]} */
function load(device, signal) {
  const { box, plot } = chart(signal, "Write rate, throttles and shard count over time", {
    series: [
      { label: "Write units/s", stroke: BLUE, fill: `${BLUE}22`, width: 2, points: { show: false } },
      { label: "Throttled/s", stroke: RED, width: 2, points: { show: false } },
      {
        label: "Shards",
        stroke: AMBER,
        width: 2,
        scale: "shards",
        points: { show: false },
        paths: uPlot.paths.stepped?.({ align: 1 }),
      },
    ],
    scales: { y: { range: (_, __, max) => [0, (max || 1) * 1.1] }, shards: { range: (_, __, max) => [0, max + 1] } },
    axes: [{ scale: "shards", side: 1, stroke: AMBER, size: 40, incrs: [1, 2, 5, 10, 20, 50], grid: { show: false } }],
  });
  const refresh = async () => {
    const [state, heat] = await Promise.all([
      call(route("devices", device, "shards")),
      call(`/_local/heat/${encodeURIComponent(device)}`),
    ]);
    /** @type {Change[]} */
    const changes = state.changes;
    const step = heat.window_seconds;
    const starts = Object.keys(heat.windows).map(Number);
    const active = [...starts, ...changes.map((change) => seconds(change.at)).filter((at) => at > heat.now - 3600)];
    /** @type {number[]} */
    const times = [];
    for (
      let time = Math.min(...starts) - 2 * step;
      time + step <= Math.min(heat.now, Math.max(...active) + 8 * step);
      time += step
    )
      times.push(time);
    /** @type {(time: number) => number} */
    const countAt = (time) =>
      changes.find((change) => seconds(change.at) < time + step)?.to ?? changes.at(-1)?.from ?? state.count;
    const rates = [0, 1].map((figure) => times.map((time) => Math.round((heat.windows[time]?.[figure] ?? 0) / step)));
    plot.setData([times, ...rates, times.map(countAt)]);
    box.hidden = times.length === 0;
    return { count: state.count, mode: state.mode, changes, isIdle: times.length === 0 };
  };
  const details = live(signal, refresh, ({ count, mode, changes, isIdle }) => [
    note(
      `Shards now: ${count} (${mode}). ${isIdle ? "Too few writes in the last hour to chart." : "Rates are sampled; each retry counts as throttled."}`,
    ),
    table(
      ["Time (UTC)", "Shards", "Reason", "Units/s"],
      changes.map((change) => [
        when(change.at),
        `${change.from} → ${change.to}`,
        REASONS[change.reason] ?? change.reason,
        String(change.rate ?? ""),
      ]),
      "The count has not changed.",
    ),
  ]);
  return [box, details];
}

/**
 * A field's points in a range: each reading, or where there are too many, each bucket's mean and extremes.
 * @type {(device: string, field: string, from: number, to: number) => Promise<{ points: number[][], caption: string }>}
 */
async function series(device, field, from, to) {
  const range = `from=${new Date(from * 1000).toISOString()}&to=${new Date(to * 1000 + 1).toISOString()}&limit=1000`;
  const page = await call(`${route("devices", device, "readings")}?${range}`);
  if (!page.next || to - from < 2) {
    /** @type {Reading[]} */
    const items = page.items;
    const points = items.flatMap(({ time, values: { [field]: value } }) =>
      typeof value === "number" ? [[seconds(time), value, value, value]] : [],
    );
    return {
      points,
      caption: `${page.next ? "The first " : ""}${points.length} readings, from DynamoDB and S3 together.`,
    };
  }
  const every = Math.ceil((to - from) / BUCKETS);
  const points = [];
  for (let cursor = ""; cursor !== null;) {
    const buckets = await call(`${route("devices", device, "summary")}?${range}&every=${every}s&cursor=${cursor}`);
    for (const {
      time,
      fields: { [field]: figures },
    } of buckets.items) {
      if (figures) points.push([seconds(time), figures.mean, figures.min, figures.max]);
    }
    cursor = buckets.next;
  }
  return { points, caption: `Mean and range of each ${every} s, from DynamoDB and S3 together.` };
}

/** @type {(device: string, signal: AbortSignal) => Promise<Node[]>} */
async function readings(device, signal) {
  /** @type {() => Promise<Reading[][]>} */
  const ends = () =>
    Promise.all(
      ["asc", "desc"].map(
        async (order) => (await call(`${route("devices", device, "readings")}?limit=20&order=${order}`)).items,
      ),
    );
  const [oldest, newest] = await ends();
  if (newest.length === 0) return [note("This device has no readings.")];
  const latest = table(
    ["Newest (UTC)", "Values"],
    newest.slice(0, 3).map((reading) => [reading.time.replace("T", " ").slice(0, -1), JSON.stringify(reading.values)]),
    "",
  );
  const fields = new Set(
    [...oldest, ...newest].flatMap(({ values }) =>
      Object.keys(values).filter((name) => typeof values[name] === "number"),
    ),
  );
  if (fields.size === 0) return [note("Its first and last readings have no numbers to chart."), latest];

  const field = make(
    "select",
    { ariaLabel: "Field" },
    ...[...fields].map((name) => make("option", { value: name }, name)),
  );
  const caption = make("div", { role: "status" }, note("Loading…"));
  let [from, to, request] = [0, 0, 0];
  /** @type {(start: number, end: number) => Promise<void>} */
  const show = async (start, end) => {
    [from, to] = [start, Math.max(end, start + 0.01)];
    const mine = ++request;
    caption.replaceChildren(note("Loading…"));
    try {
      const { points, caption: text } = await series(device, field.value, from, to);
      if (mine !== request) return;
      const [times, ...figures] = [0, 1, 2, 3].map((column) => points.map((point) => point[column]));
      plot.setData([times, ...figures]);
      plot.setScale("x", { min: from, max: to });
      caption.replaceChildren(note(`${text} Drag to zoom.`));
    } catch (error) {
      caption.replaceChildren(failure(error));
    }
  };
  const showAll = () =>
    ends()
      .then(([first, last]) => show(seconds(first[0].time), seconds(last[0].time)))
      .catch((error) => caption.replaceChildren(failure(error)));
  /** @type {(start: number, end: number) => () => void} */
  const move = (start, end) => () => void show(from + start * (to - from), from + end * (to - from));
  const faint = { stroke: `${BLUE}33`, points: { show: false } };
  const lines = [
    { label: "Value", stroke: BLUE, width: 2 },
    { label: "Min", ...faint },
    { label: "Max", ...faint },
  ];
  const { box, plot } = chart(
    signal,
    "The field's values over time",
    { series: lines, bands: [{ series: [3, 2], fill: `${BLUE}22` }] },
    show,
  );
  field.onchange = move(0, 1);
  void showAll();
  const moves = [
    button("Zoom in", move(0.25, 0.75)),
    button("Earlier", move(-0.5, 0.5)),
    button("Later", move(0.5, 1.5)),
    button("All", showAll),
  ];
  return [make("div", { className: "controls" }, field, ...moves), box, caption, latest];
}
