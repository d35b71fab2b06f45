/**
 * The one written form of a tool's input, so that equal inputs have equal digests in every client.
 *
 * It is JSON with no white space, keys in code point order, and each number as an exact decimal
 * with no exponent and no needless zero.
 */

import { LosslessNumber as Decimal, isSafeNumber, parse } from "lossless-json";

import { HandrailError, rootCause } from "./errors.js";

/** A number that a `number` would round: `new Decimal("0.10000000000000000001")`. */
export { Decimal };

export type Arguments = Record<string, unknown>;
/** A tool's arguments: an object, or the JSON text that a model wrote. */
export type Input = object | string;

const NUMBER_DIGITS = 400;
/** The most that any policy allows. The workers check their own policy's limit. */
const DEPTH = 200;

/** Parse JSON. A number that would be rounded becomes a `bigint` or a `Decimal`. */
export function parseExact(text: string): unknown {
  return parse(text, null, (written) => {
    if (/^-?\d+$/.test(written)) {
      return Number.isSafeInteger(Number(written)) ? Number(written) : BigInt(written);
    }
    return isSafeNumber(written) ? Number(written) : new Decimal(written);
  });
}

/** A checked copy of an input, out of its caller's reach. */
export function argumentsOf(input: Input): Arguments {
  let value: unknown = input;
  if (typeof input === "string") {
    try {
      value = parseExact(input);
    } catch (error) {
      throw new HandrailError(`the input is not JSON: ${rootCause(error)}`);
    }
  }
  if (!isPlainObject(value)) throw new HandrailError("the input must be a JSON object");
  return copied(value, 1) as Arguments;
}

export function canonicalInput(input: Input): string {
  return canonical(argumentsOf(input));
}

/** Write JSON values. As in `JSON.stringify`, a property that is `undefined` is left out. */
export function canonical(value: unknown): string {
  if (isNumeric(value)) return plainNumber(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (!isPlainObject(value)) return JSON.stringify(value);
  // UTF-8 sorts by code point. JavaScript's own order would put an emoji before U+FFFD.
  const members = Object.entries(value)
    .filter(([, child]) => child !== undefined)
    .map(([key, child]) => ({ key, child, bytes: Buffer.from(key) }))
    .sort((a, b) => a.bytes.compare(b.bytes))
    .map(({ key, child }) => `${JSON.stringify(key)}:${canonical(child)}`);
  return `{${members.join(",")}}`;
}

export function isNumeric(value: unknown): value is number | bigint | Decimal {
  return typeof value === "number" || typeof value === "bigint" || value instanceof Decimal;
}

export function isPlainObject(value: unknown): value is Arguments {
  if (typeof value !== "object" || value === null) return false;
  // Not compared with Object.prototype, which each realm (a test runner's, say) has its own of.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function plainNumber(number: number | bigint | Decimal): string {
  const written = number.toString();
  const parts = /^(-?)(\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/i.exec(written);
  if (!parts) throw new HandrailError(`${written} is not a JSON number`);
  const [, sign = "", whole = "", fraction = "", exponent = "0"] = parts;
  const all = whole + fraction;
  const first = all.search(/[1-9]/);
  if (first < 0) return "0";
  let end = all.length;
  while (all[end - 1] === "0") end -= 1;
  const digits = all.slice(first, end);
  const point = whole.length - first + Number(exponent);
  if (Math.abs(point - 1) >= NUMBER_DIGITS || digits.length > NUMBER_DIGITS) {
    throw new HandrailError(`a number has more than ${NUMBER_DIGITS} digits`);
  }
  if (point <= 0) return `${sign}0.${"0".repeat(-point)}${digits}`;
  if (point >= digits.length) return sign + digits.padEnd(point, "0");
  return `${sign}${digits.slice(0, point)}.${digits.slice(point)}`;
}

function copied(value: unknown, depth: number): unknown {
  if (typeof value === "string") return unicode(value);
  if (value instanceof Decimal) return new Decimal(value.value);
  if (value === null || typeof value === "boolean" || isNumeric(value)) return value;
  if (depth > DEPTH) throw new HandrailError("the input is circular, or nested too deeply");
  if (Array.isArray(value)) return Array.from(value, (item) => copied(item, depth + 1));
  if (!isPlainObject(value)) {
    const kind = typeof value === "object" ? value.constructor.name : typeof value;
    throw new HandrailError(
      `an input holds only JSON's values, bigint and Decimal (found ${kind})`,
    );
  }
  return Object.fromEntries(
    Object.entries(value)
      .filter(([, child]) => child !== undefined)
      .map(([key, child]) => [unicode(key), copied(child, depth + 1)]),
  );
}

function unicode(text: string): string {
  if (!text.isWellFormed()) throw new HandrailError("the input holds half of a surrogate pair");
  return text;
}
