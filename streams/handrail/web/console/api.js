// Requests to the server. The API key goes in a header, never a cookie, so no other site can use it.

import { download } from "./dom.js";

const KEY = "handrail.api-key";
const POLL_MILLISECONDS = 1500;
// A view explains these itself. Any other failure means that it may be out of date.
const ANSWERS = [400, 404, 409];
const pollers = new Set();
const troubles = new Map();
let clockOffset = 0;

export class ApiError extends Error {
  constructor(status, message, problem = {}) {
    super(message);
    Object.assign(this, { status, problem });
  }
}

/** Fires "change" when `trouble()` may have changed. */
export const liveness = new EventTarget();
/** Why some view is not current, if one is not. */
export const trouble = () => troubles.values().next().value;

export const serverNow = () => Date.now() + clockOffset;
export const setApiKey = (key) =>
  key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY);

export async function request(path, { query = {}, headers = {}, ...options } = {}) {
  const key = sessionStorage.getItem(KEY);
  if (key) headers.Authorization = `Bearer ${key}`;
  if (options.body !== undefined) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { headers, ...options });
  } catch (error) {
    throw error.name === "AbortError" ? error : new ApiError(0, "the server cannot be reached");
  }
  // The Date header is good to a second or two, so only a clock that is plainly wrong is corrected.
  const offset = Date.parse(response.headers.get("Date")) - Date.now();
  clockOffset = Math.abs(offset) > 5000 ? offset : 0;
  if (response.ok || response.status === 304) return response;
  const problem = await response.json().catch(() => ({}));
  const message = problem.message ?? `the server answered ${response.status}`;
  throw new ApiError(response.status, message, problem);
}

export const get = async (path, query, signal) => (await request(path, { query, signal })).json();
export const post = async (path, body, query, signal) =>
  (await request(path, { method: "POST", body, query, signal })).json();

/** Downloads an answer under the name that the server gives it, and returns that name. */
export async function saveFile(path, query, signal) {
  const response = await request(path, { query, signal });
  const disposition = response.headers.get("Content-Disposition");
  const name = decodeURIComponent(/filename\*?=(?:UTF-8''|")([^"]+)/.exec(disposition)[1]);
  download(name, await response.blob());
  return name;
}

function report(poller, error) {
  if (error) troubles.set(poller, error);
  else if (!troubles.delete(poller)) return;
  liveness.dispatchEvent(new Event("change"));
}

/** Asks every poller to look now. */
export const refresh = () => pollers.forEach((wake) => wake());

/**
 * Calls `changed` with each new value of a resource until `signal` aborts. Polling costs the same
 * however busy the stream is, and a value that has not changed comes back as a 304. `query` may be a
 * function. Every poll that fails is reported to `liveness`, so no view can go stale unnoticed.
 */
export async function poll(path, query, signal, changed, options = {}) {
  const { failed, patienceMilliseconds = 120_000 } = options;
  let tag = null;
  let wake = () => {};
  let woken = false;
  const poller = () => {
    woken = true;
    wake();
  };
  pollers.add(poller);
  signal.addEventListener("abort", poller);
  while (!signal.aborted) {
    woken = false;
    try {
      const bounded = AbortSignal.any([signal, AbortSignal.timeout(patienceMilliseconds)]);
      const response = await request(path, {
        query: typeof query === "function" ? query() : query,
        signal: bounded,
        headers: tag ? { "If-None-Match": tag } : {},
      });
      if (response.status !== 304) changed(await response.json());
      tag = response.headers.get("ETag") ?? tag;
      report(poller, null);
    } catch (error) {
      tag = null;
      if (signal.aborted) break;
      report(poller, failed && ANSWERS.includes(error.status) ? null : error);
      failed?.(error);
    }
    if (woken) continue;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, POLL_MILLISECONDS * (document.hidden ? 10 : 1));
    });
  }
  pollers.delete(poller);
  report(poller, null);
}

document.addEventListener("visibilitychange", refresh);
