// Requests to the server. The API key goes in a header, never a cookie, so no other site can use it.

const KEY = "handrail.api-key";
const POLL_MILLISECONDS = 1500;
const pollers = new Set();
let clockOffset = 0;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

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
  throw new ApiError(response.status, problem.message ?? `the server answered ${response.status}`);
}

export const get = async (path, query, signal) => (await request(path, { query, signal })).json();
export const post = async (path, body, query) =>
  (await request(path, { method: "POST", body, query })).json();

/** Asks every poller to look now. */
export const refresh = () => pollers.forEach((wake) => wake());

/**
 * Calls `changed` with each new value of a resource until `signal` aborts. Polling costs the same
 * however busy the stream is, and a value that has not changed comes back as a 304.
 */
export async function poll(path, query, signal, changed, failed, patienceMilliseconds = 120_000) {
  let tag = null;
  let wake = () => {};
  let woken = false;
  const poller = () => {
    woken = true;
    wake();
  };
  pollers.add(poller);
  while (!signal.aborted) {
    woken = false;
    try {
      const bounded = AbortSignal.any([signal, AbortSignal.timeout(patienceMilliseconds)]);
      const response = await request(path, {
        query,
        signal: bounded,
        headers: tag ? { "If-None-Match": tag } : {},
      });
      if (response.status !== 304) changed(await response.json());
      tag = response.headers.get("ETag") ?? tag;
    } catch (error) {
      tag = null;
      if (!signal.aborted) failed(error);
    }
    if (woken) continue;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, POLL_MILLISECONDS * (document.hidden ? 10 : 1));
    });
  }
  pollers.delete(poller);
}

document.addEventListener("visibilitychange", refresh);
