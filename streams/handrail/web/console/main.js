// Starts the console: signs in, routes, and keeps the top bar true.

import { poll, setApiKey } from "./api.js";
import { fill, h } from "./dom.js";
import {
  identify,
  mayReview,
  me,
  openIdentity,
  setMe,
  signerName,
  signInView,
} from "./identity.js";
import { labelsView } from "./labels.js";
import { empty, sentence } from "./parts.js";
import { playgroundView } from "./playground.js";
import { queueView, waitingCount } from "./queue.js";
import { sessionView } from "./session.js";
import { sessionsView } from "./sessions.js";
import { onShortcut, openShortcuts } from "./shortcuts.js";
import { publicKey, restoreKey, signerChanges } from "./signing.js";
import { exact } from "./visible.js";

const VIEWS = {
  "/": queueView,
  "/sessions": sessionsView,
  "/session": sessionView,
  "/playground": playgroundView,
  "/labels": labelsView,
};
const main = document.querySelector("main");
const [identity, waiting, trouble, shortcuts] = ["identity", "waiting", "trouble", "shortcuts"].map(
  (id) => document.getElementById(id),
);
let leaving = new AbortController();

function place() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { path: path || "/", query: new URLSearchParams(query) };
}

function drawTitle() {
  const name = main.dataset.title ?? main.querySelector("h1")?.textContent;
  document.title = `${waiting.hidden ? "" : `(${waiting.textContent}) `}${name ? `${name} · ` : ""}Handrail`;
}

async function route() {
  if (place().query.has("key")) {
    const linked = place().query.get("key");
    history.replaceState(null, "", "#/");
    await restoreKey(linked);
  }
  const { path, query } = place();
  leaving.abort();
  leaving = new AbortController();
  document.querySelector("dialog[open]")?.close();
  for (const link of document.querySelectorAll("[data-views]")) {
    link.ariaCurrent = link.dataset.views.split(" ").includes(path) ? "page" : null;
  }
  delete fill(main).dataset.title;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  if (Object.hasOwn(VIEWS, path)) VIEWS[path](main, query, leaving.signal);
  else fill(main, empty("No such page", h("a", { href: "#/" }, "Go to the queue")));
  drawTitle();
}

function drawIdentity() {
  const name = publicKey() ? exact(signerName() ?? "Unlisted key") : "Load signing key";
  fill(
    identity,
    mayReview()
      ? [h(`span.pip.${signerName() ? "good" : "neutral"}`), name]
      : [exact(me.name), " · read only"],
  );
}

function drawTrouble(text) {
  trouble.hidden = !text;
  if (trouble.textContent !== text) trouble.textContent = text;
}

function watch() {
  const signal = new AbortController().signal;
  const count = (queue) => {
    waiting.textContent = waitingCount(queue);
    waiting.hidden = waiting.textContent === "0";
    drawTitle();
  };
  const live = (next) => {
    setMe(next);
    drawIdentity();
    drawTrouble("");
  };
  const stale = ({ status, message }) =>
    status === 401
      ? location.reload()
      : drawTrouble(`Not live: ${message}. What you see may be out of date.`);
  poll("queue", { limit: 1 }, signal, count, () => {});
  poll("me", {}, signal, live, stale, 10_000);
}

async function start() {
  if (me.roles.every((role) => role === "agent")) {
    setApiKey(null);
    return fill(main, signInView(new Error("an agent’s key cannot open the console"), start));
  }
  await restoreKey();
  signerChanges.addEventListener("change", drawIdentity);
  identity.addEventListener("click", openIdentity);
  shortcuts.addEventListener("click", openShortcuts);
  addEventListener("hashchange", route);
  addEventListener("keydown", onShortcut);
  drawIdentity();
  document.body.classList.add("signed-in");
  watch();
  await route();
}

function connect() {
  identify().then(start, (error) => {
    if (error.status === 401) return fill(main, signInView(null, start));
    fill(main, empty("Waiting for the server", sentence(error.message)));
    setTimeout(connect, 2000);
  });
}

connect();
