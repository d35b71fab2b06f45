// The API's reference, drawn from its OpenAPI document.

import { fill, h } from "./dom.js";

const api = await (await fetch("openapi.json")).json();

/** Text with `code` in it. */
const worded = (text = "") =>
  text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
const joined = (parts, between) =>
  parts.flatMap((part, index) => (index ? [between, part] : [part]));
const table = (rows) =>
  h(
    "table",
    rows.map((cells) =>
      h(
        "tr",
        cells.map((cell) => h("td", cell)),
      ),
    ),
  );

function typeOf(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return h("a", { href: `#${name}` }, name);
  }
  if (schema.anyOf) return joined(schema.anyOf.map(typeOf), " | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.items) return [typeOf(schema.items), "[]"];
  if (schema.additionalProperties?.type) return ["map of ", typeOf(schema.additionalProperties)];
  return schema.format ?? schema.type ?? "any";
}

function field(name, required, schema, description) {
  const fallback =
    schema.default && schema.default.length !== 0 && ` = ${JSON.stringify(schema.default)}`;
  return [
    [h("code.name", name), required && h("span.kind", " required")],
    h("code.muted", typeOf(schema), fallback || null),
    worded(description),
  ];
}

function curl(method, path, { parameters, responses, security }, body) {
  const query = new URLSearchParams(
    parameters
      .filter(({ required }) => required)
      .map(({ name, schema }) => [name, schema.examples[0]]),
  );
  const command = [
    "curl",
    // Without -N, curl holds a stream back when its output is a pipe.
    responses[200]?.content?.["text/event-stream"] && "-sN",
    !["get", "post"].includes(method) && `-X ${method.toUpperCase()}`,
    `'${new URL(`.${path}${query.size ? `?${query}` : ""}`, location.href)}'`,
  ];
  const lines = [
    command.filter(Boolean).join(" "),
    security.length > 0 && `-H "Authorization: Bearer $API_KEY"`,
    body && `--json '${JSON.stringify(body)}'`,
  ];
  return h("pre", lines.filter(Boolean).join(" \\\n  "));
}

function examples(method, path, operation) {
  const { example, examples } = operation.requestBody?.content["application/json"] ?? {};
  return Object.values(examples ?? [{ value: example }]).map(({ summary, value }) => [
    summary && h("h3", summary),
    curl(method, path, operation, value),
  ]);
}

function route(path, method, operation) {
  const { summary, description, security, parameters, requestBody, responses } = operation;
  const body = requestBody?.content["application/json"].schema;
  const content = ({ content = {} }) =>
    joined(
      Object.entries(content).map(([media, { schema }]) => (schema ? typeOf(schema) : media)),
      " | ",
    );
  return h(
    "details.card",
    { id: operation.operationId },
    h(
      "summary",
      h(`span.badge.${method === "get" ? "good" : "accent"}`, method.toUpperCase()),
      h("code.name", path),
      h("span.muted", summary),
    ),
    h(
      "div.stack",
      description && h("p", worded(description)),
      h(
        "p.muted",
        security.length ? `Roles: ${security.map(({ key }) => key).join(", ")}` : "Needs no key.",
      ),
      examples(method, path, operation),
      parameters.length > 0 && [
        h("h3", "Query"),
        table(
          parameters.map((each) => field(each.name, each.required, each.schema, each.description)),
        ),
      ],
      body && [h("h3", "Body"), h("p", body.description ?? h("code", typeOf(body)))],
      h("h3", "Answers"),
      table(
        Object.entries(responses).map(([status, answer]) => [
          h("code.name", status),
          h("code.muted", content(answer)),
          worded(answer.description),
        ]),
      ),
    ),
  );
}

function shape(name, schema) {
  const fields = Object.entries(schema.properties ?? {}).map(([key, each]) =>
    field(key, schema.required.includes(key), each, each.description),
  );
  return h(
    "details.card",
    { id: name },
    h("summary", h("code.name", name)),
    h(
      "div.stack",
      schema.description && h("p", worded(schema.description)),
      fields.length ? table(fields) : h("code", typeOf(schema)),
    ),
  );
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  target?.toggleAttribute("open", true);
  target?.scrollIntoView();
}

const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map((each) => route(path, ...each)),
);
routes[0].open = true;
fill(
  document.querySelector("main"),
  h(
    "header.title",
    h("h1", "HTTP API"),
    h("span.muted", api.info.description),
    h("div.actions", h("a", { href: "openapi.json" }, "openapi.json")),
  ),
  h("section.stack", h("h2", "Routes"), routes),
  h(
    "section.stack",
    h("h2", "Shapes"),
    Object.keys(api.components.schemas)
      .sort()
      .map((name) => shape(name, api.components.schemas[name])),
  ),
);
addEventListener("click", ({ target }) => target.hash && reveal(target.hash));
reveal(location.hash);
