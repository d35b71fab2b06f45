// One session, kept current by asking only for what has changed.

import { poll } from "./api.js";

function merged(known, update) {
  const events = new Map(known.events.map((event) => [event.id, event]));
  for (const event of update.events) events.set(event.id, event);
  return { ...update, events: [...events.values()] };
}

/** Fires "change" whenever `session`, `error` or `lost` changes. */
export class LiveSession extends EventTarget {
  session = null;
  /** Why the server could not confirm `session` when it was last asked. */
  error = null;
  /** How many entries this page has seen, if the server no longer has them all. */
  lost = 0;
  /** The last sound view, which every later one must extend. */
  #known = null;

  constructor(session_id, signal) {
    super();
    const query = () => ({ session_id, after: this.#known?.head ?? "" });
    const failed = (error) => {
      if (error.message === this.error?.message) return;
      this.error = error;
      this.dispatchEvent(new Event("change"));
    };
    poll("session", query, signal, (update) => this.#take(update), { failed });
  }

  #take(update) {
    this.session = update.after ? merged(this.#known, update) : update;
    this.error = null;
    if (update.after || (!this.#known && !update.damage))
      [this.#known, this.lost] = [this.session, 0];
    else if (!update.damage) this.lost = this.#known.entries;
    this.dispatchEvent(new Event("change"));
  }
}
