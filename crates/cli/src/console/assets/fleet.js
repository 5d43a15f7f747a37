// A question about one user's fleet, with its answer as a chart and a table, and the requests that ask it.

import { nextBucket, quoted, rfc3339, shortTime, tagsText } from "./format.js";
import { ALL_SERIES, Lines } from "./lines.js";
import { ForOwner, inRange, loadWholeVocabulary, tagsBox } from "./owner.js";
import { PagedList } from "./paging.js";
import { button, checkBox, failure, note, numbered, section, select, shown, table } from "./parts.js";
import { BUCKETS, STATISTICS, bucketFor, curlOf, influxqlOf, urlOf, widened } from "./question.js";
import { FIRST_PAGES, rangeBoxes, rangeOf, zoneBox, zoneOf } from "./range.js";
import { MOST_POINTS, combined, linesOf, single } from "./series.js";
import { gather, lastWrite, noneIfPastLifetime } from "./server.js";
import { choose, html, listOf, useDefault, useLive } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {import("./state.js").Choices} Choices */
/** @typedef {import("./question.js").Question} Question */
/** @typedef {Awaited<ReturnType<typeof loadWholeVocabulary>>} Vocabulary */
/** @typedef {Awaited<ReturnType<typeof loadAnswer>>} Answer */

const ROWS_PER_PAGE = 20;
const RECENT = { Hour: "1h", Day: "24h", Week: "7d", Month: "30d", Year: "365d", Decade: "3653d" };

/** @type {(props: { choices: Choices }) => View} */
export const Fleet = ({ choices }) => html`<${ForOwner} name="fleet" Page=${Questions} choices=${choices} />`;

/** @type {(changes: Choices) => void} */
const ask = (changes) => choose({ ...changes, ...ALL_SERIES, ...FIRST_PAGES });

/** @type {(props: import("./owner.js").OwnerProps) => View} */
function Questions({ user, devices, choices: given, userBox }) {
  /** @type {Choices} */
  const choices = { from: "now-24h", to: "now", ...given };
  const { stat = "mean", every = "" } = choices;
  const [tags, by, zone] = [listOf(choices.tags) ?? [], listOf(choices.by), zoneOf(choices)];
  const range = () => {
    const { from = NaN, to = NaN, problem } = rangeOf(choices);
    if (problem) throw problem;
    return { from, to };
  };
  const words = useLive(
    [choices.from, choices.to],
    async (signal) => loadWholeVocabulary(user, range(), signal),
    lastWrite,
  );
  const known = [...(words.data?.types.keys() ?? [])].sort();
  const field = useDefault("field", choices, known[0]);
  /** @type {(field: string) => Question} */
  const questionNow = (field) => {
    const { from, to } = range();
    const bucket = BUCKETS.includes(every) ? every : bucketFor(from, to, by && !by.includes("device") ? 1 : devices);
    return { user, field, stat, tags, by, zone, every: bucket, ...widened(from, to, bucket, zone) };
  };
  const answer = useLive(
    [field, stat, tags, by, zone, every, choices.from, choices.to],
    async (signal) => (field === undefined ? null : loadAnswer(questionNow(field), signal)),
    lastWrite,
  );

  const fields = [...new Set([...known, field ?? []].flat())].map((name) => [name, quoted(name)]);
  const statistics = [...new Set([...STATISTICS, stat])].map((name) => [name]);
  const buckets = [["", "Automatic"], ...BUCKETS.map((name) => [name])];
  const controls = section(
    "Question",
    html`<div class="controls">
        ${userBox} ${select("Field", field ?? "", fields, (field) => ask({ field }))}
        ${select("Statistic", stat, statistics, (stat) => choose({ stat, ...FIRST_PAGES }))}
        ${select("For each", every, buckets, (every) => choose({ every: every || undefined, ...FIRST_PAGES }))}
      </div>
      ${keepApart(by, words.data?.names ?? [])}
      <div class="controls">
        ${rangeBoxes(choices, "now-24h", "now")} ${zoneBox(choices)}
        ${Object.entries(RECENT).map(([text, length]) =>
          button(text, () => choose({ from: `now-${length}`, to: undefined, ...FIRST_PAGES })),
        )}
      </div>
      <div class="controls">
        ${tagsBox(tags, words.data?.tags, (tags) => ask({ tags: tags.length ? JSON.stringify(tags) : undefined }))}
      </div>`,
  );
  const nothing = () => note("This user has no number or boolean in this range. Choose a longer one.");
  return [
    controls,
    section(
      "Chart",
      field === undefined ? shown(words, nothing) : shown(answer, (answer) => answer && chart(answer, choices)),
      field !== undefined && !answer.error && !answer.data && words.error && failure(words.error),
    ),
    answer.data && [rowsOf(answer.data, choices.cursor), requests(answer.data, words)],
  ];
}

/** @type {(by: string[] | undefined, known: string[]) => View} */
function keepApart(by, known) {
  const names = [...new Set([...known, ...(by ?? [])])];
  const toggled = (/** @type {string} */ name) => names.filter((it) => (it === name) !== Boolean(by?.includes(it)));
  return html`<fieldset class="controls">
    <legend>Keep apart</legend>
    ${checkBox("Every series", by === undefined, () => ask({ by: by ? undefined : "[]" }))}
    ${names.map((name) => checkBox(quoted(name), Boolean(by?.includes(name)), () => ask({ by: JSON.stringify(toggled(name)) })))}
  </fieldset>`;
}

/**
 * @param {Question} question
 * @param {AbortSignal} signal
 */
async function loadAnswer(question, signal) {
  const { field, stat, every, zone } = question;
  const { items, next } = await gather(urlOf(question), MOST_POINTS, { signal });
  if (next) throw new Error("This answer is too large to show. Choose longer buckets, or keep fewer apart.");
  const ends = new Map(items.map((item) => [Date.parse(item.time), 0]));
  for (const start of ends.keys()) ends.set(start, nextBucket(start, every, zone));
  /** @type {{ time: string, tags: Record<string, string>, value: number | bigint | null }[]} */
  const rows = items.map(({ time, tags, fields }) => ({ time, tags, value: fields[field]?.[stat] ?? null }));
  const points = rows.flatMap(({ time, tags, value }) => {
    const start = Date.parse(time);
    return value === null ? [] : [{ ...single(value), series: tagsText(tags), start, end: Number(ends.get(start)) }];
  });
  return {
    question,
    rows: rows.reverse(),
    lines: linesOf(points),
    measurement: await loadMeasurement(question, signal),
  };
}

/**
 * Only a reading tells where a measurement with a dot ends, so it is null if none can be read.
 * It is empty for a field without a measurement.
 * @type {(question: Question, signal: AbortSignal) => Promise<string | null>}
 */
async function loadMeasurement({ user, field, from, to }, signal) {
  const [first, ...rest] = field.split(".");
  if (rest.length < 2) return rest[0] ? first : "";
  const url = inRange(user, "readings", { from, to }, { field });
  const { items } = await gather(url, 1, { signal }).catch(noneIfPastLifetime);
  return items.length ? (items[0].measurements?.[0] ?? first) : null;
}

/** @type {(answer: Answer, choices: Choices) => View} */
function chart({ question: { field, stat, every, zone, from, to, tags, by }, lines }, choices) {
  if (lines.length === 0) {
    const hiding = tags.length ? " A tag that the owner set on a device hides its readings' tag of that name." : "";
    return note(`No chosen series has a ${stat} of ${quoted(field)} in this range.${hiding}`);
  }
  /** @type {(line: import("./series.js").Line) => object} */
  const figuresOf = ({ points }) => {
    const { count, min, max } = combined(points);
    return { Buckets: count, Lowest: min, Highest: max, Latest: points.at(-1)?.mean };
  };
  const [start, end] = [from, to].map((millis) => shortTime(rfc3339(millis), zone));
  const description = `The ${stat} of ${quoted(field)} for each ${every}, in whole buckets from ${start} to ${end}.`;
  const unnamed = by?.length ? "Without these tags" : "All together";
  return [
    html`<${Lines} ...${{ lines, zone, description, figuresOf, choices, unnamed }} span=${[from, to]} />`,
    note(`${description} Drag to zoom.`),
  ];
}

/** @type {(answer: Answer, cursor?: string) => View} */
function rowsOf({ question: { stat, zone }, rows }, cursor) {
  /** @type {(page: { items: Answer["rows"] }, whenEmpty: string) => View} */
  const draw = ({ items }, whenEmpty) => {
    const names = [...new Set(items.flatMap(({ tags }) => Object.keys(tags)))].sort();
    const cells = items.map(({ time, tags, value }) => [
      shortTime(time, zone),
      ...names.map((name) => (Object.hasOwn(tags, name) ? quoted(tags[name]) : "")),
      String(value ?? "–"),
    ]);
    return table([`From (${zone})`, ...names.map(quoted), stat], numbered(cells), whenEmpty);
  };
  return section(
    "Table, newest first",
    html`<${PagedList}
      name="cursor"
      live=${{ data: rows }}
      size=${ROWS_PER_PAGE}
      ...${{ cursor, draw }}
      none="None."
    />`,
  );
}

/** @type {(answer: Answer, words: import("./state.js").Live<Vocabulary>) => View} */
function requests({ question, measurement }, words) {
  const influxql = shown(words, ({ devices, types }) => {
    const { statement, caveat } = influxqlOf(question, { devices, measurement, type: types.get(question.field) });
    return [
      statement && [
        html`<pre>${statement}</pre>`,
        note("Send it to /query, with a read key of this user. It passes over booleans."),
      ],
      caveat && note(caveat),
    ];
  });
  return html`<div class="columns">
    ${section("curl", html`<pre>${curlOf(question)}</pre>`, note("Until next is null, ask again with it as cursor."))}
    ${section("InfluxQL", influxql)}
  </div>`;
}
