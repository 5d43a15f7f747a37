// A question about a fleet, and how to ask it of the API and in InfluxQL.

import { bucketStart, lengthOf, nextBucket, rfc3339 } from "./format.js";
import { splitTag } from "./owner.js";
import { MOST_POINTS } from "./series.js";
import { path } from "./server.js";

/**
 * @typedef {object} Question
 * @property {string} user
 * @property {string} field
 * @property {string} stat
 * @property {string[]} tags
 * @property {string[] | undefined} by Without it, no two series are mixed.
 * @property {string} every
 * @property {string} zone
 * @property {number} from The start of a bucket.
 * @property {number} to The end of one.
 */

export const STATISTICS = "mean min max sum count first last increase time_mean stddev p50 p95 p99".split(" ");
export const BUCKETS = "1s 10s 1m 5m 15m 1h 6h 1d 7d 1mo".split(" ");
const MOST_BUCKETS = 400;
const UNKNOWN_MEASUREMENT =
  "Only readings tell this field's measurement. Choose a range that has some, and is within their lifetime.";
const RANK_CAVEAT = "InfluxQL rounds a percentile's rank, so it can give the value below.";
const TIE_CAVEAT =
  "Where series share that instant, InfluxQL takes the greatest value, and the table may take another.";

/** @type {(from: number, to: number, lines: number) => string} */
export function bucketFor(from, to, lines) {
  const most = Math.min(MOST_BUCKETS, MOST_POINTS / 2 / lines);
  return BUCKETS.find((every) => (to - from) / lengthOf(every) <= most) ?? "1mo";
}

/**
 * A summary has whole buckets, and InfluxQL must be given the same ones.
 * @type {(from: number, to: number, every: string, zone: string) => { from: number, to: number }}
 */
export const widened = (from, to, every, zone) => ({
  from: bucketStart(from, every, zone),
  to: nextBucket(bucketStart(to - 1, every, zone), every, zone),
});

/** @type {(millis: number) => string} */
const timeText = (millis) => rfc3339(millis).replace(".000", "");

/** @type {(question: Question) => import("./server.js").Query} */
const parametersOf = ({ field, stat, tags, by, every, zone, from, to }) => ({
  field,
  stat,
  every,
  from: timeText(from),
  to: timeText(to),
  timezone: zone === "UTC" ? undefined : zone,
  tag: tags,
  by: by?.length === 0 ? "" : by,
});

/** @type {(question: Question) => string} */
export const urlOf = (question) => path(["v1", "users", question.user, "summary"], parametersOf(question));

/** @type {(question: Question) => string} */
export function curlOf(question) {
  const word = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  const parameters = Object.entries({ ...parametersOf(question), limit: 1_000 }).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => `--data-urlencode ${word(`${name}=${value}`)}`),
  );
  const url = location.origin + path(["v1", "users", question.user, "summary"]);
  return [`curl -sS -G ${word(url)}`, ...parameters].join(" \\\n  ");
}

/** @type {(text: string, quote: string) => string} */
const inQuotes = (text, quote) =>
  quote + text.replaceAll("\\", "\\\\").replaceAll(quote, `\\${quote}`).replaceAll("\n", "\\n") + quote;
const nameOf = (/** @type {string} */ name) => inQuotes(name, '"');

/**
 * Why no statement can ask it, if so. InfluxQL sees readings as they were sent.
 * @type {(question: Question, devices: import("./owner.js").Device[], type?: string) => string | undefined}
 */
function obstacle({ user, stat, tags, by, every }, devices, type) {
  const names = [...tags.map((tag) => splitTag(tag)[0]), ...(by ?? [])];
  const owners = names.find((name) => devices.some((device) => Object.hasOwn(device.tags ?? {}, name)));
  const lacksItsId = (/** @type {import("./owner.js").Device} */ { id, named_by: naming }) =>
    id === `@${user}` || (naming && naming.device !== id);
  if (owners !== undefined) return `InfluxQL does not see ${nameOf(owners)}, as the owner set that tag on a device.`;
  if (names.some((name) => /^_?device$/.test(name)) && devices.some(lacksItsId)) {
    return "InfluxQL knows some of these devices only by the tags of their lines. Use those in place of device.";
  }
  const namings = devices.flatMap(({ named_by: naming }) => (naming ? [JSON.stringify(naming)] : []));
  if (!by && new Set(namings).size < namings.length) {
    return "InfluxQL would mix some of these devices, because their lines have the same tags.";
  }
  if (stat === "time_mean") return "InfluxQL has no mean over time.";
  if (every === "1mo") return "InfluxQL has no buckets of a month.";
  if (type === "boolean") return "InfluxQL does not count booleans as 0 and 1.";
}

/**
 * A statement and how its answer can differ, or only why there is none.
 * @type {(question: Question, facts: { devices: import("./owner.js").Device[], type?: string, measurement: string | null }) => { statement?: string, caveat?: string }}
 */
export function influxqlOf(question, { devices, type, measurement }) {
  const caveat = obstacle(question, devices, type);
  if (caveat) return { caveat };
  if (measurement === null) return { caveat: UNKNOWN_MEASUREMENT };
  const { field, stat, tags, by, every, zone, from, to } = question;
  const [source, column] = measurement ? [measurement, field.slice(measurement.length + 1)] : ["readings", field];

  const ofTags = [...Map.groupBy(tags.map(splitTag), ([name]) => name).values()].map((same) => {
    const either = same.map(([name, text]) => `${nameOf(name)}::tag = ${inQuotes(text, "'")}`).join(" OR ");
    return same.length > 1 ? `(${either})` : either;
  });
  const range = `WHERE time >= '${timeText(from)}' AND time < '${timeText(to)}'`;
  const where = [range, ...ofTags].join(" AND ");
  // InfluxQL's weeks start on Thursday.
  const groups = [every === "7d" ? "time(7d, 4d)" : `time(${every})`, ...(by?.map(nameOf) ?? ["*"])];
  const grouping = `GROUP BY ${groups.join(", ")} fill(none)${zone === "UTC" ? "" : ` tz(${inQuotes(zone, "'")})`}`;
  if (stat === "increase") {
    const changes = `SELECT non_negative_difference(${nameOf(column)}) AS change FROM ${nameOf(source)}`;
    return {
      statement: `SELECT sum(change) FROM (\n  ${changes}\n  ${where} GROUP BY *)\n${range}\n${grouping}`,
      caveat: "This is the nearest that InfluxQL has. It leaves out falls, resets, and the change into the range.",
    };
  }
  const percent = stat.match(/^p(\d+(?:\.\d+)?)$/)?.[1];
  const call = percent ? `percentile(${nameOf(column)}, ${percent})` : `${stat}(${nameOf(column)})`;
  return {
    statement: `SELECT ${call} FROM ${nameOf(source)}\n${where}\n${grouping}`,
    caveat: percent ? RANK_CAVEAT : by && ["first", "last"].includes(stat) ? TIE_CAVEAT : undefined,
  };
}
