/**
 * Which errors leave it unknown whether a tool acted.
 *
 * A request that timed out, or whose connection broke after it was sent, may have been carried out.
 * One that never left (a refused connection, a name that does not resolve) was not. Libraries wrap
 * one error in another, so the whole chain is read, by codes and names and with no import.
 */

type Link = Record<string, unknown>;

const NO_REPLY = new Set<unknown>([
  ...["OutcomeUnknown", "AbortError", "TimeoutError", "ABORT_ERR"],
  ...["ECONNRESET", "ECONNABORTED", "EPIPE", "ETIMEDOUT", "ESOCKETTIMEDOUT"],
  ...["EHOSTUNREACH", "ENETUNREACH", "ERR_STREAM_PREMATURE_CLOSE", "ERR_HTTP2_STREAM_ERROR"],
  ...["UND_ERR_SOCKET", "UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT", "UND_ERR_ABORTED"],
  ...["UND_ERR_RES_CONTENT_LENGTH_MISMATCH", "HTTPParserError"],
  // axios, the OpenAI and Anthropic SDKs, Stripe, and mysql2.
  ...["ERR_CANCELED", "ERR_NETWORK"],
  ...["APIConnectionError", "APIConnectionTimeoutError", "APIUserAbortError"],
  ...["StripeConnectionError", "PROTOCOL_CONNECTION_LOST"],
  // MCP: a request that timed out, and a connection that closed.
  ...[-32001, -32000],
]);
const NEVER_SENT = new Set<unknown>([
  ...["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"],
  ...["CERT_HAS_EXPIRED", "DEPTH_ZERO_SELF_SIGNED_CERT", "SELF_SIGNED_CERT_IN_CHAIN"],
  ...["UNABLE_TO_VERIFY_LEAF_SIGNATURE", "UNABLE_TO_GET_ISSUER_CERT_LOCALLY"],
  "ERR_TLS_CERT_ALTNAME_INVALID",
]);
/** A time-out, or a gateway that got no usable answer from the server behind it. */
const UNKNOWN_STATUSES = new Set<unknown>([408, 502, 504]);

/** Whether a tool that threw this may have acted, so that it must not simply be run again. */
export function isOutcomeUnknown(error: unknown): boolean {
  return attemptsIn(error).some(
    (chain) =>
      chain.some((link) => link.name === "OutcomeUnknown") ||
      (chain.some(gotNoReply) && !chain.some(neverLeft)),
  );
}

export function wasNeverSent(error: unknown): boolean {
  return attemptsIn(error).every((chain) => chain.some(neverLeft));
}

/** Each chain of causes. An error that gathers several, as after retries, has one for each. */
function attemptsIn(error: unknown, outer: Link[] = []): Link[][] {
  if (!isLink(error) || outer.includes(error)) return [outer];
  const chain = [...outer, error];
  const gathered: unknown[] = Array.isArray(error.errors) ? error.errors : [];
  const inner = [error.cause, ...gathered].filter(isLink);
  return inner.length ? inner.flatMap((each) => attemptsIn(each, chain)) : [chain];
}

function isLink(value: unknown): value is Link {
  return typeof value === "object" && value !== null;
}

function gotNoReply(link: Link): boolean {
  const response = isLink(link.response) ? link.response : {};
  const className = typeof link.constructor === "function" ? link.constructor.name : null;
  const statuses = [link.status, link.statusCode, response.status, response.statusCode];
  return (
    [link.code, link.name, link.type, className].some((each) => NO_REPLY.has(each)) ||
    statuses.some((status) => UNKNOWN_STATUSES.has(status)) ||
    // A child process that was stopped at its time-out.
    link.killed === true
  );
}

function neverLeft(link: Link): boolean {
  return NEVER_SENT.has(link.code) || link.syscall === "connect";
}
