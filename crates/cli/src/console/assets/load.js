// A device's write rate and shard count.

import { AMBER, BLUE, Chart, RED } from "./chart.js";
import { shortTime } from "./format.js";
import { note, numbered, section, shown, table } from "./parts.js";
import { call, path } from "./server.js";
import { html, useLive } from "./state.js";

/** @typedef {{ at: string, from: number, to: number, reason: string, rate: number | null }} Change */
/** @typedef {{ count: number, mode: string, changes: Change[] }} Shards */
/** @typedef {{ now: number, window_seconds: number, windows: Record<string, [number, number]> }} Heat */

/** @type {Record<string, string>} */
const REASONS = {
  rate: "The rate neared capacity",
  throttle: "Throttled by its own load",
  quiet: "Quiet for the hold time",
  manual: "Set by hand",
};

const LINE = { width: 2, points: { show: false } };

/** @type {import("./chart.js").ChartProps["options"]} */
const OPTIONS = {
  series: [
    { ...LINE, label: "Write units/s", stroke: BLUE, fill: `${BLUE}22` },
    { ...LINE, label: "Throttled/s", stroke: RED },
    { ...LINE, label: "Shards", stroke: AMBER, scale: "shards", paths: uPlot.paths.stepped?.({ align: 1 }) },
  ],
  scales: { y: { range: (_, __, max) => [0, (max || 1) * 1.1] }, shards: { range: (_, __, max) => [0, max + 1] } },
  axes: [{ scale: "shards", side: 1, stroke: AMBER, size: 40, incrs: [1, 2, 5, 10, 20, 50], grid: { show: false } }],
};

/**
 * The times, the write and throttle rates, and the shard count, for the part of the last hour that was busy.
 * @type {(shards: Shards, heat: Heat) => number[][]}
 */
function columnsOf({ count, changes }, { now, window_seconds: step, windows }) {
  const changedAt = (/** @type {Change} */ change) => Date.parse(change.at) / 1000;
  const starts = Object.keys(windows).map(Number);
  const end = Math.min(now, Math.max(...starts, ...changes.map(changedAt)) + 8 * step);
  /** @type {number[]} */
  const times = [];
  for (let time = Math.min(...starts) - 2 * step; time + step <= end; time += step) times.push(time);
  /** @type {(time: number) => number} */
  const countAt = (time) =>
    changes.find((change) => changedAt(change) < time + step)?.to ?? changes.at(-1)?.from ?? count;
  const rates = [0, 1].map((figure) => times.map((time) => (windows[time]?.[figure] ?? 0) / step));
  return [times, ...rates, times.map(countAt)];
}

/** @type {(props: { device: string, zone: string }) => import("./state.js").View} */
export function Load({ device, zone }) {
  const live = useLive(device, async (signal) => {
    /** @type {[Shards, Heat]} */
    const [shards, heat] = await Promise.all([
      call(path(["v1", "devices", device, "shards"]), { signal }),
      call(path(["_local", "heat", device]), { signal }),
    ]);
    return { ...shards, columns: columnsOf(shards, heat) };
  });
  /** @type {(change: Change) => string[]} */
  const row = ({ at, from, to, reason, rate }) => [
    shortTime(at, zone),
    `${from} → ${to}`,
    REASONS[reason] ?? reason,
    String(rate ?? ""),
  ];
  const description = "Write rate, throttles and shard count over time";
  return section(
    "Load and shards",
    shown(live, ({ count, mode, changes, columns }) => {
      const isIdle = columns[0].length === 0;
      const caveat = isIdle
        ? "Too few writes in the last hour to chart."
        : "Rates are sampled; each retry counts as throttled.";
      return [
        !isIdle && html`<${Chart} description=${description} zone=${zone} options=${OPTIONS} columns=${columns} />`,
        note(`Shards now: ${count} (${mode}). ${caveat}`),
        table(
          [`Time (${zone})`, "Shards", "Reason", "Units/s"],
          numbered(changes.map(row)),
          "The count has not changed.",
        ),
      ];
    }),
  );
}
