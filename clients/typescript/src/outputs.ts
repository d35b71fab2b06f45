/**
 * A tool's return value as the ledger's text, in the form that the Python client uses too.
 *
 * A string is stored as it is, since it is evidence, and any other value as JSON. A string that is
 * itself JSON gains one trailing space, so that "42" does not come back from a `reuse` as 42.
 */

import { stringify } from "lossless-json";

import { ResultNotKept } from "./errors.js";
import { parseExact } from "./json.js";

const NOT_KEPT = "[handrail: this result was not kept whole]";
const UNSTORED_OUTPUT = "The tool ran, but its result was too large to store.";
const KEPT_CHARACTERS = [50_000, 2_000, 0];
const ERROR_CHARACTERS = 2_000;

export function outputOf(value: unknown): string {
  if (typeof value === "string") {
    if (!value.isWellFormed()) return `${value.toWellFormed()}\n${NOT_KEPT}`;
    return isJson(value) ? `${value} ` : value;
  }
  try {
    const text = stringify(value ?? null, refuseOpaque);
    if (text !== undefined && isJson(text)) return text;
  } catch {
    // The tool has run, so whatever is wrong with its value, the run must be recorded.
  }
  return `<${typeof value}>\n${NOT_KEPT}`;
}

export function isWhole(output: string): boolean {
  return !output.endsWith(NOT_KEPT) && output !== UNSTORED_OUTPUT;
}

export function valueOf(output: string): unknown {
  if (!isWhole(output)) {
    throw new ResultNotKept(
      "the call has already run, but its result was over a limit or not JSON, so it cannot be " +
        "given again",
    );
  }
  if (!isJson(output)) return output;
  return output.endsWith(" ") ? output.slice(0, -1) : parseExact(output);
}

/** Ever less of an output, for a session that has no room for it. */
export function shortenings(output: string): string[] {
  return KEPT_CHARACTERS.filter((size) => size < output.length).map((size) => {
    // Cutting at a space keeps "$84.20" from becoming evidence of "$8".
    const end = Math.max(0, output.lastIndexOf(" ", size));
    return `${output.slice(0, end)}\n${NOT_KEPT}`;
  });
}

export function described(error: unknown): string {
  const text = error instanceof Error ? `${error.name}: ${error.message}` : outputOf(error);
  return text.slice(0, ERROR_CHARACTERS);
}

/** JSON would write a Map, a Response or a stream as "{}", and a retry would be given that. */
function refuseOpaque(_key: string, value: unknown): unknown {
  if (typeof value === "object" && value && Symbol.toStringTag in value && !("toJSON" in value)) {
    throw new TypeError("not JSON");
  }
  return value;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
