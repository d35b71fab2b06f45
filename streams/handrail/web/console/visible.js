// Agents' text, shown so that no character in it can hide, move or pass for another.

import { h } from "./dom.js";

const HIDDEN = String.raw`\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800`;
const IN_PROSE = new RegExp(String.raw`(?![\n\t]|\r\n)[${HIDDEN}]`, "gu");
// Where a signature depends on it, odd spaces and unassigned characters count as hidden too.
const IN_EXACT = new RegExp(String.raw`(?! )[${HIDDEN}\p{Zs}\p{Cn}]`, "gu");

// Past this many, codes are plain text: an element for each could stall the page.
const CHIPS = 500;

const codeOf = (character) =>
  `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

const spelled = (text, pattern) => text.replace(pattern, (character) => `[${codeOf(character)}]`);

function reveal(text, pattern) {
  const parts = [];
  let done = 0;
  for (const { 0: character, index } of text.matchAll(pattern)) {
    if (parts.length >= 2 * CHIPS) break;
    parts.push(text.slice(done, index), h("span.hidden-character", codeOf(character)));
    done = index + character.length;
  }
  return [...parts, spelled(text.slice(done), pattern)];
}

/** Running text. Line breaks and tabs stay as they are. */
export const prose = (text) => reveal(text, IN_PROSE);

/** A name, an ID or a value, kept from reordering what stands beside it. */
export const exact = (text) => h("bdi.exact", { dir: "ltr" }, reveal(text, IN_EXACT));

export const hiddenIn = (text) => text.match(IN_EXACT)?.length ?? 0;

/** For a title or an attribute, which cannot hold elements. */
export const plain = (text) => spelled(text, IN_EXACT);

/** The opening of a text, on one line. */
export function opening(text, characters = 160) {
  const cut = Array.from(text.slice(0, 2 * characters))
    .slice(0, characters)
    .join("");
  return h("bdi", { dir: "ltr" }, prose(cut.replace(/[ \n\r\t]+/g, " ")));
}

/** Words that mix Latin letters with Cyrillic or Greek ones, as look-alike names do. */
export function mixedWords(text) {
  const mixed = (word) => /\p{sc=Latin}/u.test(word) && /[\p{sc=Cyrillic}\p{sc=Greek}]/u.test(word);
  return [...new Set(text.match(/\p{L}+/gu))].filter(mixed);
}

/** Text with spans marked. Offsets count code points, and spans may overlap. */
export function marked(text, spans) {
  if (!spans.length) return prose(text);
  const points = Array.from(text);
  const cuts = [...new Set([0, points.length, ...spans.flatMap(({ start, end }) => [start, end])])];
  cuts.sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const piece = prose(points.slice(start, end).join(""));
    const over = spans.filter((span) => span.start <= start && end <= span.end);
    return over.length
      ? h(over.some((span) => span.current) ? "mark.current" : "mark", piece)
      : piece;
  });
}

export const quotes = (text, { start, end, quote }) =>
  Array.from(text).slice(start, end).join("") === quote;
