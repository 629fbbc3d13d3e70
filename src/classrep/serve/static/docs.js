import { element } from "./dom.js";

const api = await (await fetch("openapi.json")).json();
const resolved = (schema) => (schema?.$ref ? api.components.schemas[schema.$ref.split("/").pop()] : schema);

function shape(reference) {
  const schema = resolved(reference);
  if (schema.anyOf) return schema.anyOf.map(shape).join(" | ");
  if (schema.items) return `[${shape(schema.items)}]`;
  if (schema.properties) return `{${Object.entries(schema.properties).map(([name, each]) => `${name}: ${shape(each)}`).join(", ")}}`;
  if (schema.additionalProperties?.type) return `{name: ${shape(schema.additionalProperties)}}`;
  return schema.enum?.join(" | ") ?? (schema.contentMediaType || schema.format === "binary" ? "file" : schema.type);
}

function field(name, place, schema) {
  const usual = "default" in schema ? `, default ${schema.default}` : "";
  return element("li", {}, element("code", {}, name), ` (${place}, ${shape(schema)}${usual}) ${schema.description ?? ""}`);
}

let problems = {};
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, { description, parameters = [], requestBody, responses }] of Object.entries(methods)) {
    const form = resolved(requestBody?.content["multipart/form-data"].schema)?.properties ?? {};
    const fields = [
      ...parameters.map((each) => field(each.name, each.in, each.schema)),
      ...Object.entries(form).map(([name, schema]) => field(name, "form", schema)),
    ];
    const [[kind, { schema }]] = Object.entries(responses[200].content);
    const title = element("h2", {}, `${method.toUpperCase()} ${path}`);
    document.body.append(element("article", {}, title, description, element("ul", {}, ...fields), element("pre", {}, schema ? shape(schema) : kind)));
    problems = { ...problems, ...responses };
  }
}
const errors = Object.entries(problems).filter(([code]) => code !== "200").map(([code, each]) => element("li", {}, `${code}: ${each.description}`));
document.body.append(element("article", {}, element("h2", {}, "Errors"), element("ul", {}, ...errors), element("pre", {}, "{detail: string}")));
