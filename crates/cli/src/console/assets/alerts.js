// One user's rules, what they fire for now, and their events.

import { quoted, shortTime, tagsText } from "./format.js";
import { deviceLink } from "./group.js";
import { ForOwner } from "./owner.js";
import { Paged, PagedList } from "./paging.js";
import { Confirmed, Opened, failure, numbered, section, shown, table, useOutcome } from "./parts.js";
import { RuleForm } from "./rule.js";
import { call, gather, path } from "./server.js";
import { choose, html, link, useLive } from "./state.js";

/** @typedef {import("./state.js").View} View */
/** @typedef {{ id: string, time: string, state: string, tags: Record<string, string>, value: unknown }} Event */
/** @typedef {Record<string, any> & { name: string, firing?: { items: Event[], next: string | null } }} Rule */

const ROWS_PER_PAGE = 20;
const MOST_FIRING = 1_000;

/** @type {(props: { choices: import("./state.js").Choices }) => View} */
export const Alerts = ({ choices }) => html`<${ForOwner} name="alerts" Page=${Rules} choices=${choices} />`;

/**
 * A rule whose firing cannot be read has the cause as its `problem`.
 * @type {(user: string, signal: AbortSignal) => Promise<Rule[]>}
 */
async function loadRules(user, signal) {
  const { items } = await gather(path(["v1", "users", user, "alerts"]), Infinity, { signal });
  /** @type {(rule: Rule) => Promise<Rule>} */
  const withFiring = (rule) =>
    gather(path(["v1", "users", user, "alerts", rule.name, "firing"]), MOST_FIRING, { signal }).then(
      (firing) => ({ ...rule, firing }),
      (error) => ({ problem: error.message, ...rule }),
    );
  return Promise.all(items.map(withFiring));
}

/** @type {(rule: Rule) => string} */
function conditionOf({ field, above, below, for: lasting, silent_for: silence }) {
  if (silence) return `Silent for ${silence}`;
  const limit = above === undefined ? `below ${below}` : `above ${above}`;
  return `${quoted(field)} ${limit}${lasting ? ` for ${lasting}` : ""}`;
}

/** @type {(rule: Rule) => View} */
function statusOf({ status, problem, devices, evaluated_until: until }) {
  if (problem) return html`<span class="error wrapped">Failing: ${problem}</span>`;
  if (status === "pending") return "Not evaluated yet";
  if (status === "no_data") return html`<span class="error wrapped">No data. Check its field and tags</span>`;
  return `${devices} judged at ${shortTime(until).slice(11)}`;
}

/** @type {(event: Event) => View[]} */
const eventCells = ({ time, tags: { device, ...tags }, value }) => [
  shortTime(time),
  deviceLink(device),
  tagsText(tags),
  String(value ?? ""),
];

/** @type {(props: import("./owner.js").OwnerProps) => View} */
function Rules({ user, choices, userBox }) {
  const live = useLive(user, (signal) => loadRules(user, signal));
  const [outcome, report] = useOutcome(user);
  const change = (/** @type {Promise<string>} */ action) => report(action).then(live.reload);
  const remove = async (/** @type {string} */ name) => {
    await call(path(["v1", "users", user, "alerts", name]), { method: "DELETE" });
    if (choices.rule === name) choose({ rule: undefined });
    return `${quoted(name)} is deleted.`;
  };
  /** @type {(rule: Rule) => import("./parts.js").Row} */
  const row = (rule) => ({
    key: rule.name,
    cells: [
      html`<a class="text" href=${link("alerts", { user, rule: rule.name })}>${quoted(rule.name)}</a>`,
      conditionOf(rule),
      tagsText(rule.tags),
      statusOf(rule),
      rule.firing ? `${rule.firing.items.length}${rule.firing.next ? "+" : ""}` : "Not known",
      html`<${Confirmed} text="Delete" sure="Delete it and its events" act=${() => change(remove(rule.name))} />`,
    ],
  });
  const headings = ["Rule", "Fires when", "Tags", "Status (UTC)", "Firing", "Action"];
  const names = live.data?.map((rule) => rule.name) ?? [];
  return [
    html`<div class="controls">${userBox}</div>`,
    choices.rule && html`<${Events} key=${choices.rule} user=${user} rule=${choices.rule} cursor=${choices.cursor} />`,
    section(
      "Firing now",
      shown(live, (rules) => firing(rules, choices.after)),
    ),
    section(
      "Rules",
      shown(live, (rules) => table(headings, rules.map(row), "This user has no rules.")),
    ),
    section("New rule", html`<${RuleForm} user=${user} names=${names} report=${change} />`, outcome),
  ];
}

/** @type {(rules: Rule[], cursor?: string) => View} */
function firing(rules, cursor) {
  const all = rules.flatMap(({ name, firing }) => (firing?.items ?? []).map((event) => ({ name, event })));
  all.sort((a, b) => Date.parse(b.event.time) - Date.parse(a.event.time));
  /** @type {(page: { items: typeof all }, whenEmpty: string) => View} */
  const draw = ({ items }, whenEmpty) => {
    const rows = items.map(({ name, event }) => [quoted(name), ...eventCells(event)]);
    return table(["Rule", "Since (UTC)", "Device", "Series", "Value"], numbered(rows), whenEmpty);
  };
  /** @type {(isIt: (rule: Rule) => unknown, text: string) => View} */
  const warn = (isIt, text) => rules.filter(isIt).map((rule) => failure(new Error(`${quoted(rule.name)} ${text}.`)));
  const isSure = rules.every((rule) => rule.firing && rule.status === "ok");
  return [
    warn((rule) => !rule.firing, "is failing, so what it fires for is not known"),
    warn((rule) => rule.firing?.next, `fires for more than the ${MOST_FIRING} that are listed`),
    html`<${PagedList}
      name="after"
      live=${{ data: all }}
      size=${ROWS_PER_PAGE}
      none=${isSure ? "Nothing fires." : "Nothing fires so far, but not every rule has been judged."}
      ...${{ cursor, draw }}
    />`,
  ];
}

/** @type {(props: { user: string, rule: string, cursor?: string }) => View} */
function Events({ user, rule, cursor }) {
  const url = path(["v1", "users", user, "alerts", rule, "events"]);
  const live = useLive([url, cursor], (signal) => gather(url, ROWS_PER_PAGE, { signal, cursor }));
  /** @type {(page: { items: Event[] }, whenEmpty: string) => View} */
  const draw = ({ items }, whenEmpty) => {
    const rows = items.map((event) => ({ key: event.id, cells: [event.state, ...eventCells(event)] }));
    return table(["State", "Time (UTC)", "Device", "Series", "Value"], rows, whenEmpty);
  };
  return html`<${Opened}
    title=${`Events of ${quoted(rule)}`}
    close=${() => choose({ rule: undefined, cursor: undefined })}
  >
    <${Paged} name="cursor" ...${{ cursor, live, draw }} none="None in the last 30 days." />
  <//>`;
}
