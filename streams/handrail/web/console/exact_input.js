// A call's input, laid out from its canonical text. JSON.parse would round its big numbers.

import { h } from "./dom.js";
import { exact, hiddenIn, mixedWords } from "./visible.js";
import { counted } from "./words.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]|[^{}[\],:"]+|"/gs;

function laidOut(canonical) {
  const tokens = canonical.match(TOKEN) ?? [];
  let depth = 0;
  const newLine = (change) => `\n${"  ".repeat((depth = Math.max(0, depth + change)))}`;
  const parts = tokens.map((token, index) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    if (token === ":") return ": ";
    if (!token.startsWith('"')) return token;
    return tokens[index + 1] === ":" ? h("span.key", exact(token)) : exact(token);
  });
  // A long list of numbers becomes one text node, not two for each.
  return parts.reduce((merged, part) => {
    merged.push(
      typeof part === "string" && typeof merged.at(-1) === "string" ? merged.pop() + part : part,
    );
    return merged;
  }, []);
}

/** The input's numbers, as written, and its strings. */
export function valuesIn(canonical) {
  const tokens = (canonical.match(TOKEN) ?? []).filter((_, index, all) => all[index + 1] !== ":");
  return {
    numbers: new Set(tokens.filter((token) => /^-?\d/.test(token))),
    strings: new Set(
      tokens.filter((token) => token.startsWith('"')).map((token) => JSON.parse(token)),
    ),
  };
}

/** The input in full, under a warning for anything in the call that the eye could miss. */
export function exactInput(call) {
  const all = [call.tool, call.server ?? "", call.text].join(" ");
  const hidden = hiddenIn(all);
  const mixed = mixedWords(all).slice(0, 5);
  return [
    hidden > 0 &&
      h("p.note.warning", `This call holds ${counted(hidden, "hidden character")}, shown by code.`),
    mixed.length > 0 &&
      h("p.note.warning", "Letters of different alphabets are mixed in: ", exact(mixed.join(", "))),
    h("pre.input", laidOut(call.text)),
  ];
}
