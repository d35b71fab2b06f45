// Starts the console: signs in, routes, and keeps the top bar true.

import { liveness, poll, setApiKey, trouble } from "./api.js";
import { fill, h } from "./dom.js";
import {
  identify,
  leaveIfSignedOut,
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
import { followQueue, queueChanges, queueView, waitingCount } from "./queue.js";
import { sessionView } from "./session.js";
import { sessionsView } from "./sessions.js";
import { onShortcut, openShortcuts } from "./shortcuts.js";
import { linkKey, publicKey, restoreKey, signerChanges } from "./signing.js";
import { exact } from "./visible.js";

const VIEWS = {
  "/": queueView,
  "/sessions": sessionsView,
  "/session": sessionView,
  "/playground": playgroundView,
  "/labels": labelsView,
};
const main = document.querySelector("main");
const [identity, waiting, notLive, readOnly, shortcuts] = [
  "identity",
  "waiting",
  "trouble",
  "read-only",
  "shortcuts",
].map((id) => document.getElementById(id));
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
    linkKey(place().query.get("key"));
    history.replaceState(null, "", "#/");
    await restoreKey(me.name);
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
      : me.name
        ? [exact(me.name), " · read only"]
        : "Read only",
  );
  fill(readOnly, me.read_only && ["Read-only: ", me.read_only, "."]).hidden = !me.read_only;
}

function drawTrouble() {
  const error = trouble();
  if (error?.status === 401) return location.reload();
  const text = error ? `Not live: ${error.message}. What you see may be out of date.` : "";
  notLive.hidden = !text;
  if (notLive.textContent !== text) notLive.textContent = text;
}

function drawCount() {
  waiting.textContent = waitingCount();
  waiting.hidden = !waitingCount();
  drawTitle();
}

async function start() {
  if (me.roles.every((role) => role === "agent")) {
    setApiKey(null);
    return fill(main, signInView(new Error("an agent’s key cannot open the console"), start));
  }
  if (leaveIfSignedOut()) return;
  signerChanges.addEventListener("change", drawIdentity);
  signerChanges.addEventListener("change", followQueue);
  queueChanges.addEventListener("change", drawCount);
  liveness.addEventListener("change", drawTrouble);
  identity.addEventListener("click", openIdentity);
  shortcuts.addEventListener("click", openShortcuts);
  await restoreKey(me.name);
  addEventListener("hashchange", route);
  addEventListener("keydown", onShortcut);
  document.body.classList.add("signed-in");
  poll("me", {}, new AbortController().signal, setMe, { patienceMilliseconds: 10_000 });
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
