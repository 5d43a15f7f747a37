// A device's readings in a range: the chart and its figures, the sealed days, and the table.

import { BLUE, Chart, unitFor } from "./chart.js";
import { computed, exactTime, parseTime, shortTime } from "./format.js";
import { DraftBox, button, failure, note, numbered, pager, section, select, shown, table } from "./parts.js";
import { combined, firstReadings, lineOf, loadSeries, rfc3339 } from "./series.js";
import { call, path } from "./server.js";
import { choose, html, useLive, useMemo, useRef } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {import("./series.js").Reading} Reading */
/** @typedef {{ device: string, zone: string, choices: import("./state.js").Choices }} Props */

const ROWS_PER_PAGE = 20;
const MOST_SEALED_RUNS = 12;
/** A range such as `now-24h` moves on even while no reading arrives. */
const MOVING_RANGE_MILLIS = 60_000;
/** Zooming out stops where times no longer have four digits for the year. */
const [EARLIEST, LATEST] = [Date.parse("1000-01-01"), Date.parse("9999-01-01")];

/** @type {(text?: string) => boolean} */
const isRelative = (text) => Boolean(text?.startsWith("now"));

/** @type {(from: number, to: number) => void} */
function showRange(from, to) {
  const start = Math.max(EARLIEST, Math.floor(from));
  choose({
    from: rfc3339(start),
    to: rfc3339(Math.min(LATEST, Math.max(Math.ceil(to), start + 1))),
    cursor: undefined,
  });
}

/**
 * The chosen range in epoch milliseconds, or why it is none.
 * @type {(choices: import("./state.js").Choices) => { from?: number, to?: number, problem?: Error }}
 */
function rangeOf(choices) {
  const [from, to] = [choices.from, choices.to].map((text) => (text ? parseTime(text, "UTC") : undefined));
  if (Number.isNaN(from) || Number.isNaN(to)) {
    const text = Number.isNaN(from) ? choices.from : choices.to;
    return { problem: new Error(`"${text}" is no time. Write 2026-01-31, 2026-01-31 09:00, now or now-24h.`) };
  }
  return Number(from) >= Number(to) ? { problem: new Error("From must be before To.") } : { from, to };
}

/** @type {(name: "from" | "to", label: string, props: Props) => View} */
function timeBox(name, label, { zone, choices }) {
  /** @type {(text: string, zone: string) => number} */
  const fixedTime = (text, zone) => (isRelative(text) ? NaN : parseTime(text, zone));
  // The address holds a fixed time in UTC, so that a link shows the same readings in any zone.
  /** @type {(text: string) => void} */
  const onDone = (text) => {
    const millis = fixedTime(text, zone);
    choose({ [name]: Number.isNaN(millis) ? text || undefined : rfc3339(millis), cursor: undefined });
  };
  const millis = fixedTime(choices[name] ?? "", "UTC");
  const value = Number.isNaN(millis) ? (choices[name] ?? "") : exactTime(rfc3339(millis), zone);
  const hint = name === "from" ? "The first, or now-24h" : "The last, or 2026-01-31";
  return html`<${DraftBox} label=${label} value=${value} hint=${hint} onDone=${onDone} />`;
}

/** @type {(props: Props) => View} */
export function Readings(props) {
  const { device, zone, choices } = props;
  const newest = useLive(device, async (signal) => {
    const page = await firstReadings(device, { order: "desc", limit: 1 }, signal);
    return /** @type {Reading | null} */ (page.items[0] ?? null);
  });
  const { problem } = rangeOf(choices);
  /** @type {(reading: Reading) => string} */
  const values = (reading) =>
    Object.entries(reading.values)
      .map(([name, value]) => `${name} = ${value}`)
      .join(", ");
  return section(
    "Readings",
    html`<div class="controls">${timeBox("from", "From", props)} ${timeBox("to", "To", props)}</div>`,
    problem && failure(problem),
    shown(newest, (reading) =>
      reading
        ? [
            !problem && html`<${Curve} ...${props} newest=${`${reading.time} ${values(reading)}`} />`,
            html`<p class="note newest">Newest: ${exactTime(reading.time, zone)}, ${values(reading)}</p>`,
          ]
        : note("This device has no readings."),
    ),
  );
}

/** @type {(props: Props & { newest: string }) => View} */
function Curve({ device, zone, choices, newest }) {
  const load = async (/** @type {AbortSignal} */ signal) => {
    const { from, to } = rangeOf(choices);
    return { ...(await loadSeries(device, from, to, signal)), readAt: new Date().toISOString() };
  };
  const step = [choices.from, choices.to].some(isRelative) && Math.floor(Date.now() / MOVING_RANGE_MILLIS);
  const live = useLive([device, choices.from, choices.to], load, `${newest} ${step}`);
  // The controls stay while a range loads or fails, so they go by the last one that was shown.
  const lastShown = useRef(live.data);
  const series = (lastShown.current = live.data ?? lastShown.current);
  const numeric = series?.fields.find((name) => series.points.some((point) => point.fields.has(name)));
  const field = choices.field ?? numeric ?? series?.fields[0] ?? "";
  const fields = [...new Set([...(series?.fields ?? []), field])].map((name) => [name]);

  const { from = series?.span[0], to = series?.span[1] } = rangeOf(choices);
  /** @type {(text: string, start: number, end: number) => View} */
  const move = (text, start, end) =>
    button(
      text,
      () => from !== undefined && to !== undefined && showRange(from + start * (to - from), from + end * (to - from)),
    );
  return [
    html`<div class="controls">
      ${select("Field", field, fields, (field) => choose({ field }))} ${move("Zoom in", 0.25, 0.75)}
      ${move("Zoom out", -0.5, 1.5)} ${move("Earlier", -0.5, 0.5)} ${move("Later", 0.5, 1.5)}
      ${button("All", () => choose({ from: undefined, to: undefined, cursor: undefined }))}
      ${button("Refresh", live.reload)}
    </div>`,
    shown(live, (series) => [
      html`<${Field} key=${field} series=${series} field=${field} zone=${zone} />`,
      html`<${SealedDays} device=${device} span=${series.span} />`,
    ]),
  ];
}

/** @type {(props: { series: import("./series.js").Series & { readAt: string }, field: string, zone: string }) => View} */
function Field({ series, field, zone }) {
  const { line, columns, unit } = useMemo(() => {
    const line = lineOf(series, field);
    const unit = unitFor(line.flatMap(({ figures }) => (figures ? [Number(figures.min), Number(figures.max)] : [])));
    const figures = /** @type {const} */ (["mean", "min", "max"]).map((figure) =>
      line.map((point) => (point.figures ? Number(point.figures[figure]) / unit : null)),
    );
    return { line, unit, columns: [line.map((point) => point.millis / 1000), ...figures] };
  }, [series]);
  const hovered = useRef(line);
  hovered.current = line;
  if (line.length === 0) return html`<div role="status">${note(`There is no number to chart in this range.`)}</div>`;

  /** @type {(label: string, figure: "mean" | "min" | "max") => import("uplot").Series} */
  const curve = (label, figure) => ({
    label,
    stroke: `${BLUE}33`,
    points: { show: false },
    // From the server's own digits, which the chart's floats may have lost.
    value: (_, __, ___, number) => {
      const figures = number === null ? undefined : hovered.current[number]?.figures;
      if (!figures) return "–";
      return figure === "mean" && figures.count > 1 ? computed(Number(figures.mean)) : String(figures[figure]);
    },
  });
  /** A point between two gaps has no line to show it. @type {import("uplot").Series.Points.Filter} */
  const loners = (_, __, showsAll) => {
    const hasFigures = (/** @type {number} */ number) => Boolean(hovered.current[number]?.figures);
    const isAlone = (/** @type {number} */ n) => hasFigures(n) && !hasFigures(n - 1) && !hasFigures(n + 1);
    return showsAll ? null : [...hovered.current.keys()].filter(isAlone);
  };
  /** @type {import("uplot").Range.Function} */
  const padded = (_, min, max) => {
    const padding = Math.max(max / 10 - min / 10, Math.abs(max) * (max === min ? 0.01 : 1e-13)) || 1;
    return [min - padding, max + padding];
  };
  const options = {
    series: [
      { ...curve("Value", "mean"), stroke: BLUE, width: 2, points: { filter: loners } },
      curve("Min", "min"),
      curve("Max", "max"),
    ],
    bands: [{ series: [3, 2], fill: `${BLUE}22` }],
    scales: { y: { range: padded } },
  };
  const { count, min, max, mean } = combined(line.flatMap((point) => point.figures ?? []));
  const [from, to] = series.span.map((millis) => shortTime(rfc3339(millis), zone));
  const what = series.bucket
    ? `Mean and range of each ${series.bucket}, from ${from} to ${to}`
    : `${count} reading${count === 1 ? "" : "s"}`;
  /** A bucket is drawn at its middle, which is the time of no reading. @type {(number: number) => string} */
  const timeOf = (number) => {
    const { millis, figures } = line[number] ?? {};
    if (!figures) return "–";
    const start = exactTime(rfc3339(millis - (series.bucketMillis ?? 0) / 2), zone);
    return series.bucket ? `${series.bucket} from ${start}` : start;
  };
  const chart = { description: `${field} over time`, zone, options, columns, unit, timeOf, span: series.span };
  return html`<${Chart} ...${chart} onZoom=${showRange} />
    <dl class="figures">
      ${Object.entries({ Count: count, Minimum: min, Maximum: max, Mean: mean }).map(
        ([name, value]) =>
          html`<div>
            <dt>${name}</dt>
            <dd>${String(value)}</dd>
          </div>`,
      )}
    </dl>
    <div role="status">
      ${note(`${what}, from DynamoDB and S3 together, as of ${shortTime(series.readAt, zone).slice(11)}. Drag to zoom.`)}
    </div>`;
}

/** @type {(props: { device: string, span: [number, number] }) => View} */
function SealedDays({ device, span }) {
  const [first, last] = [span[0], span[1] - 1].map((millis) => rfc3339(millis).slice(0, 10));
  const url = path(["_local", "devices", device, "sealed"], { first, last });
  /** @type {import("./state.js").Live<[string, string][]>} */
  const live = useLive(url, (signal) => call(url, { signal }));
  return shown(live, (runs) => {
    const named = runs.slice(-MOST_SEALED_RUNS).map(([from, to]) => (from === to ? from : `${from} to ${to}`));
    const more = runs.length > named.length ? `, and ${runs.length - named.length} earlier ranges` : "";
    return note(`Sealed days (UTC), which are read from S3 alone: ${named.join(", ") || "none in this range"}${more}.`);
  });
}

/** @type {(props: Props) => View} */
export function ReadingsTable({ device, zone, choices }) {
  // The server reads `now-24h` itself, and keeps that time in its cursor. A fixed time goes as the chart read it.
  const range = rangeOf(choices);
  const [from, to] = /** @type {const} */ (["from", "to"]).map((end) =>
    range[end] === undefined || isRelative(choices[end]) ? choices[end] : rfc3339(range[end]),
  );
  const query = { from, to, order: "desc", limit: ROWS_PER_PAGE, cursor: choices.cursor };
  const url = path(["v1", "devices", device, "readings"], query);
  /** @type {import("./state.js").Live<{ items: Reading[], next: string | null }>} */
  const live = useLive(url, (signal) => call(url, { signal }));
  const rows = shown(live, ({ items, next }) => {
    const fields = [...new Set(items.flatMap(({ values }) => Object.keys(values)))].sort();
    /** @type {(reading: Reading) => string[]} */
    const row = ({ time, values }) => [
      exactTime(time, zone),
      ...fields.map((name) => (Object.hasOwn(values, name) ? String(values[name]) : "")),
    ];
    const whenEmpty = next ? "None on this page." : "None in this range.";
    return table([`Time (${zone})`, ...fields], numbered(items.map(row)), whenEmpty);
  });
  return section("Readings in the range, newest first", rows, pager("cursor", choices.cursor, live.data?.next));
}
