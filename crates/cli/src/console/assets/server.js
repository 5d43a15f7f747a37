// Requests to the server.

/** Longer than any request may take. The check for a server that hangs has a shorter limit of its own. */
const PATIENCE_MILLIS = 40_000;
const MOST_PER_PAGE = 1_000;
const MINUTE_MILLIS = 60_000;

/** @typedef {Record<string, string | string[] | number | undefined | null>} Query */

/** @type {(segments: string[], query?: Query) => string} */
export function path(segments, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => [name, String(one)]),
  );
  return `/${segments.map(encodeURIComponent).join("/")}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

/**
 * A whole number that a float cannot hold becomes a BigInt, and so keeps its digits.
 * @type {(name: string, value: unknown, context?: { source?: string }) => unknown}
 */
const keepDigits = (_, value, context) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "")
    ? BigInt(context?.source ?? "")
    : value;

/** @type {(url: string, options?: { method?: string, body?: unknown, signal?: AbortSignal, patience?: number }) => Promise<any>} */
export async function call(url, { method = "GET", body, signal, patience = PATIENCE_MILLIS } = {}) {
  const request = {
    method,
    body: JSON.stringify(body),
    headers: { "cache-control": "no-cache" },
    signal: AbortSignal.any([AbortSignal.timeout(patience), ...(signal ? [signal] : [])]),
  };
  const { response, text } = await fetch(url, request)
    .then(async (response) => ({ response, text: await response.text() }))
    .catch(() => Promise.reject(new Error("The server does not answer. Is evenkeel still running?")));
  const answer = response.headers.get("content-type")?.includes("json") ? JSON.parse(text, keepDigits) : null;
  if (!response.ok)
    throw new Error(answer?.detail ?? `The server answered ${response.status}.`, { cause: answer?.code });
  return answer;
}

/**
 * The first `most` items of a list from `cursor` on. The API's own pages may be short or empty.
 * @type {(url: string, most: number, options: { signal: AbortSignal, cursor?: string, limit?: number }) => Promise<{ items: any[], next: string | null }>}
 */
export async function gather(url, most, { signal, cursor, limit = MOST_PER_PAGE }) {
  for (const items = []; ;) {
    const query = new URLSearchParams({
      limit: String(Math.min(limit, most - items.length)),
      ...(cursor && { cursor }),
    });
    const page = await call(`${url}${url.includes("?") ? "&" : "?"}${query}`, { signal });
    items.push(...page.items);
    if (!page.next || items.length >= most) return { items, next: page.next };
    cursor = page.next;
  }
}

/**
 * Summaries can outlive the readings, so a range that has them may be refused where readings are needed.
 * @type {(error: Error) => Promise<{ items: any[], next: null }>}
 */
export const noneIfPastLifetime = async (error) =>
  error.cause === "past_lifetime" ? { items: [], next: null } : Promise.reject(error);

/**
 * A version for costly answers. It changes with each write, and each minute for ranges that count from now.
 * @type {(signal: AbortSignal) => Promise<string>}
 */
export const lastWrite = async (signal) =>
  `${await call("/_local/writes", { signal })} ${Math.floor(Date.now() / MINUTE_MILLIS)}`;
