import { call, make, note, section, table } from "./page.js";

/** @type {() => Promise<Node[]>} */
export async function reference() {
  const api = await call("/openapi.json");

  /**
   * A schema as the outline of a value.
   * @type {(schema: any) => unknown}
   */
  const outline = (schema) => {
    if (schema.$ref) return outline(api.components.schemas[schema.$ref.split("/").at(-1)]);
    if (schema.allOf) return Object.assign({}, ...schema.allOf.map(outline));
    if (schema.oneOf) return { "one of": schema.oneOf.map(outline) };
    if (schema.items) return [outline(schema.items)];
    if (schema.properties)
      return Object.fromEntries(Object.entries(schema.properties).map(([name, part]) => [name, outline(part)]));
    if (schema.additionalProperties) return { "<name>": outline(schema.additionalProperties) };
    return [schema.enum ?? schema.format ?? schema.type].flat().join(" | ");
  };
  /** @type {(title: string, body: any) => Node[]} */
  const message = (title, body) => {
    const schema = body.content?.["application/json"]?.schema;
    return [note(title), ...(schema ? [make("pre", {}, JSON.stringify(outline(schema), null, 2))] : [])];
  };

  /** @type {Map<string, Node[]>} */
  const groups = new Map();
  for (const [path, operations] of Object.entries(api.paths)) {
    for (const [method, operation] of Object.entries(operations)) {
      /** @type {{ name: string, in: string, description?: string }[]} */
      const parameters = operation.parameters ?? [];
      const entry = make(
        "details",
        {},
        make("summary", {}, make("code", {}, `${method.toUpperCase()} ${path}`), operation.summary),
        table(
          ["Parameter", "In", "Meaning"],
          parameters.map((it) => [it.name, it.in, it.description ?? ""]),
          "No parameters.",
        ),
        ...(operation.requestBody ? message("Request", operation.requestBody) : []),
        ...Object.entries(operation.responses).flatMap(([status, body]) =>
          status < "300" ? message(`${status}: ${body.description}`, body) : [],
        ),
      );
      groups.set(operation.tags[0], [...(groups.get(operation.tags[0]) ?? []), entry]);
    }
  }
  const source = make(
    "p",
    {},
    "Errors are RFC 9457 problems. The whole document is ",
    make("a", { href: "/openapi.json" }, "openapi.json"),
    ".",
  );
  return [source, ...[...groups].map(([tag, entries]) => section(tag[0].toUpperCase() + tag.slice(1), ...entries))];
}
