// Loads a range of a device's readings for the chart, and works out what to draw.

import { call, path } from "./server.js";

/** @typedef {number | bigint} Exact */
/** @typedef {{ time: string, values: Record<string, Exact | string | boolean>, tags?: string[] }} Reading */
/** @typedef {{ items: Reading[], next: string | null }} Page */
/** @typedef {{ count: number, min: Exact, max: Exact, mean: Exact }} Figures */
/** @typedef {{ millis: number, fields: Map<string, Figures> }} Point One reading, or one bucket of many. */
/** @typedef {{ points: Point[], fields: string[], span: [number, number], bucket?: string, bucketMillis?: number }} Series */

const MOST_READINGS = 2_000;
const MOST_BUCKETS = 600;
/** Each series has a point in each bucket. */
const MOST_POINTS = 60_000;
const UNITS = { s: 1e3, m: 6e4, h: 3.6e6, d: 8.64e7 };
/** Quarter hours and whole days are what the server keeps totals of, so long buckets are made of those. */
const BUCKETS = "1s 2s 5s 10s 30s 1m 2m 5m 15m 30m 1h 3h 6h 12h 1d 2d 7d 14d 30d 90d 366d".split(" ");
/** A line breaks where the time between two readings is this many times the usual. */
const GAP_FACTOR = 5;
/** Fewer steps than this do not tell what is usual, so their readings are not joined. */
const FEWEST_STEPS = 3;

/** @type {(bucket: string) => number} */
const lengthOf = (bucket) => parseInt(bucket) * UNITS[/** @type {"s"} */ (bucket.slice(-1))];

/** @type {(millis: number) => string} */
export const rfc3339 = (millis) => new Date(millis).toISOString();

/**
 * Each field under a name that has its series' tags, so that no line mixes two series.
 * @type {<T>(fields: [string, T][], tags: [string, unknown][]) => [string, T][]}
 */
function labelled(fields, tags) {
  const words = tags.map(([name, text]) => `${name}:${text}`).sort();
  return fields.map(([name, field]) => [words.length ? `${name} (${words.join(", ")})` : name, field]);
}

/** @type {(reading: Reading) => [string, Reading["values"][string]][]} */
function fieldsOf({ values, tags = [] }) {
  const those = (/** @type {boolean} */ areTags) =>
    Object.entries(values).filter(([name]) => tags.includes(name) === areTags);
  return labelled(those(false), those(true));
}

/** @type {(reading: Reading) => Point} */
function asPoint(reading) {
  const fields = new Map();
  for (const [name, value] of fieldsOf(reading)) {
    if (["number", "bigint"].includes(typeof value))
      fields.set(name, { count: 1, min: value, max: value, mean: value });
  }
  return { millis: Date.parse(reading.time), fields };
}

/**
 * The first page of a device's readings that has any, or the last page. One that ran out of time may be empty.
 * @type {(device: string, query: import("./server.js").Query, signal: AbortSignal) => Promise<Page>}
 */
export async function firstReadings(device, query, signal) {
  for (let cursor = undefined; ;) {
    /** @type {Page} */
    const page = await call(path(["v1", "devices", device, "readings"], { ...query, cursor }), { signal });
    if (page.items.length > 0 || !page.next) return page;
    cursor = page.next;
  }
}

/**
 * Each reading from `from` up to `to`, or where there are too many, buckets of them. An end that is not given is
 * that of the device's readings.
 * @type {(device: string, from: number | undefined, to: number | undefined, signal: AbortSignal) => Promise<Series>}
 */
export async function loadSeries(device, from, to, signal) {
  /** @type {(route: string, query: import("./server.js").Query) => Promise<any>} */
  const ask = (route, query) => call(path(["v1", "devices", device, route], query), { signal });
  const range = { from: from === undefined ? from : rfc3339(from), to: to === undefined ? to : rfc3339(to) };
  const { items, next } = await firstReadings(device, { ...range, limit: MOST_READINGS }, signal);
  const fields = new Set(items.flatMap(fieldsOf).map(([name]) => name));
  const last = next && to === undefined ? (await ask("latest", {})).time : items.at(-1)?.time;
  const end = to ?? (last ? Date.parse(last) + 1 : Math.max(Date.now(), (from ?? 0) + 1));
  const start = from ?? (items.length ? Date.parse(items[0].time) : end - UNITS.h);
  if (!next) return { points: items.map(asPoint), fields: [...fields].sort(), span: [start, end] };

  const bucket = BUCKETS.find((bucket) => (end - start) / lengthOf(bucket) <= MOST_BUCKETS) ?? "366d";
  /** @type {Point[]} */
  const points = [];
  for (let cursor = undefined; cursor !== null;) {
    const query = { from: rfc3339(start), to: rfc3339(end), every: bucket, limit: 1_000, cursor };
    const page = await ask("summary", query);
    for (const item of page.items) {
      const figures = new Map(labelled(Object.entries(item.fields), Object.entries(item.tags)));
      points.push({ millis: Date.parse(item.time), fields: figures });
      for (const name of figures.keys()) fields.add(name);
    }
    if (points.length > MOST_POINTS) throw new Error("This range has too many series to chart. Choose a shorter one.");
    cursor = page.next;
  }
  // A summary has only whole buckets, so the view widens to them, and its figures are of just what it shows.
  const bucketMillis = lengthOf(bucket);
  /** @type {[number, number]} */
  const span = [Math.floor(start / bucketMillis) * bucketMillis, Math.ceil(end / bucketMillis) * bucketMillis];
  return { points, fields: [...fields].sort(), span, bucket, bucketMillis };
}

/**
 * A field's points in order, with one that has no figures wherever its line must break.
 * @type {(series: Series, field: string) => { millis: number, figures?: Figures }[]}
 */
export function lineOf({ points, bucketMillis = 0 }, field) {
  const line = points.flatMap(({ millis, fields }) => {
    const figures = fields.get(field);
    return figures ? [{ millis: millis + bucketMillis / 2, figures }] : [];
  });
  const steps = line.slice(1).map((point, before) => point.millis - line[before].millis);
  const sorted = steps.filter((step) => step > 0).sort((a, b) => a - b);
  const usual = sorted.length < FEWEST_STEPS ? bucketMillis : sorted[Math.floor((sorted.length - 1) / 2)];
  // Where buckets usually follow each other, one empty bucket is a gap already.
  const longest = usual === bucketMillis ? usual : GAP_FACTOR * usual;
  return line.flatMap((point, number) =>
    steps[number] > longest ? [point, { millis: point.millis + steps[number] / 2 }] : [point],
  );
}

/** @type {(all: Figures[]) => Figures} */
export function combined(all) {
  const count = all.reduce((sum, figures) => sum + figures.count, 0);
  const min = all.map((figures) => figures.min).reduce((a, b) => (b < a ? b : a));
  const max = all.map((figures) => figures.max).reduce((a, b) => (b > a ? b : a));
  const mean = all.reduce((sum, figures) => sum + Number(figures.mean) * (figures.count / count), 0);
  // Rounding hides the noise of adding floats. It must not change a whole digit, nor leave the numbers' range.
  const wholeDigits = Math.ceil(Math.log10(Math.abs(mean)));
  const rounded = Number(mean.toPrecision(Math.min(Math.max(12, wholeDigits + 1), 17)));
  return { count, min, max, mean: min === max ? min : min <= rounded && rounded <= max ? rounded : mean };
}
