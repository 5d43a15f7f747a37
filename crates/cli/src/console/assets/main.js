import { dating } from "./dating.js";
import { devices } from "./devices.js";
import { failure, note } from "./page.js";
import { reference } from "./reference.js";
import { streams, tables } from "./storage.js";

/** @type {Map<string, (visit: import("./page.js").Visit) => Promise<Node[]>>} */
const pages = new Map(Object.entries({ devices, dating, tables, streams, api: reference }));
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [name, query] = (location.hash.slice(1) || "devices").split("?");
  for (const link of document.querySelectorAll("a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;

  const page = pages.get(name) ?? (async () => [note("There is no such page.")]);
  const content = await page({ choice: new URLSearchParams(query), signal }).catch((error) => [failure(error)]);
  if (signal.aborted) return;
  const focused = document.activeElement?.getAttribute("name") ?? "";
  document.querySelector("main")?.replaceChildren(...content);
  document.getElementsByName(focused)[0]?.focus();
}

addEventListener("hashchange", show);
void show();
