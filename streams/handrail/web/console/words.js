// Counts and times in words. Times go by the server's clock, as deadlines do.

import { serverNow } from "./api.js";
import { h } from "./dom.js";

const URGENT_MILLISECONDS = 120_000;

export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export function span(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800
    ? `${Math.floor(seconds / 3600)} h`
    : `${Math.floor(seconds / 86_400)} days`;
}

function tell(element) {
  const ahead = Date.parse(element.dateTime) - serverNow();
  let text = ahead > -10_000 ? "just now" : `${span(-ahead)} ago`;
  if (element.classList.contains("deadline")) {
    text = ahead > 0 ? `${span(ahead)} left` : "expired";
    element.classList.toggle("urgent", ahead < URGENT_MILLISECONDS);
  }
  if (element.textContent !== text) element.textContent = text;
  return element;
}

function time(selector, milliseconds) {
  const date = new Date(milliseconds);
  // Only a damaged entry has such a time.
  if (Number.isNaN(date.getTime())) return h("span.muted", "no valid time");
  return tell(h(selector, { datetime: date.toISOString(), title: date.toLocaleString() }));
}

export const ago = (milliseconds) => time("time", milliseconds);
export const deadline = (milliseconds) => time("time.deadline", milliseconds);

setInterval(() => document.querySelectorAll("time").forEach(tell), 1000);
