import { button, call, chooser, failure, live, make, note, route, section, table, when } from "./page.js";

/** @type {(visit: import("./page.js").Visit) => Promise<Node[]>} */
export async function dating({ choice, signal }) {
  const user = choice.get("user") || "ann";
  const outcome = make("div", { role: "status" });

  /** @type {(method: string, done: string, ...path: string[]) => Promise<void>} */
  const act = (method, done, ...path) =>
    call(route("users", ...path), method).then(
      (answer) => outcome.replaceChildren(note(answer?.mutual ? `${done} It is mutual.` : done)),
      (error) => outcome.replaceChildren(failure(error)),
    );
  /** @type {(from: string, to: string) => Promise<void>} */
  const like = (from, to) => act("PUT", `${from} likes ${to}.`, from, "likes", to);

  /** @type {(title: string, path: string, who: string, time: string, undo: string) => HTMLElement} */
  const list = (title, path, who, time, undo) => {
    /** @type {(item: Record<string, string>) => (Node | string)[]} */
    const row = (item) => [
      item[who],
      when(item[time]),
      button(undo, () => act("DELETE", `${undo}: done for ${item[who]}.`, user, path, item[who])),
    ];
    const load = () => call(`${route("users", user, path)}?limit=50`);
    return section(
      title,
      live(signal, load, (page) => [
        table(["User", "Since (UTC)", "Action"], page.items.map(row), "None."),
        note(page.next ? "Only the first 50 are shown." : ""),
      ]),
    );
  };

  const other = make("input", { value: "bob", autocapitalize: "off" });
  /** @type {(action: (other: string) => unknown) => () => void} */
  const withOther = (action) => () =>
    other.value ? action(other.value) : outcome.replaceChildren(failure("Name the other user first."));
  const controls = [
    chooser("User", "user", user),
    make("label", {}, "Other user", other),
    button(
      "Like them",
      withOther((name) => like(user, name)),
    ),
    button(
      "Be liked by them",
      withOther((name) => like(name, user)),
    ),
    button(
      "Block them",
      withOther((name) => act("PUT", `${name} is blocked.`, user, "blocks", name)),
    ),
  ];
  const lists = [
    list("Matches", "matches", "with", "matched_at", "Unmatch"),
    list("Likes received", "liked-by", "from", "liked_at", "Dismiss"),
    list("Likes given", "likes", "to", "liked_at", "Unlike"),
    list("Blocks", "blocks", "to", "blocked_at", "Unblock"),
  ];
  return [
    make("div", {}, make("div", { className: "controls" }, ...controls), outcome),
    make("div", { className: "columns" }, ...lists),
  ];
}
