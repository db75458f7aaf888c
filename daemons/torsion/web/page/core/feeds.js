// Live data. A view calls `watch` while it is drawn, and the data are polled until it stops.

import { Problem, get } from "./api.js";
import { redraw } from "./screen.js";

// A slow answer is asked for less often, so that an open tab takes little of a busy server's time.
const REST_PER_WORK = 5;
const LONGEST_REST_MS = 30_000;
const RETRY_MS = 2000;
const feeds = new Map();
let watched = new Set();

class Feed {
  value = undefined;
  error = null;
  /** The value is still that of the question before. */
  stale = false;
  busy = false;
  #timer;
  #asking = new AbortController();

  async refresh() {
    this.stop();
    const { signal } = (this.#asking = new AbortController());
    this.busy = true;
    const began = performance.now();
    const publish = (value) => {
      if (signal.aborted) return;
      Object.assign(this, { value, error: null, stale: false });
      redraw();
    };
    try {
      publish(await this.load(signal, this.stale ? undefined : this.value, publish));
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      if (this.stale || !error.passing) this.value = undefined;
      Object.assign(this, { error, stale: false });
      redraw();
    }
    if (signal.aborted) return;
    this.busy = false;
    const usual = typeof this.every === "function" ? this.every(this.value) : this.every;
    // Even what is asked only once is asked again after an outage.
    const every = this.error?.passing ? Math.min(usual, RETRY_MS) : usual;
    if (every === Infinity) return;
    const rest = Math.min(REST_PER_WORK * (performance.now() - began), LONGEST_REST_MS);
    const again = () => document.hidden || this.refresh();
    this.#timer = setTimeout(again, Math.max(every, this.error ? 0 : rest));
  }

  stop() {
    clearTimeout(this.#timer);
    this.#asking.abort();
  }
}

/**
 * `load(signal, previous, publish)` is called at once when `question` changes, and then `every` ms.
 * `every` may be a function of the value.
 * Until it answers, the feed of that `name` keeps its last value, so nothing flickers.
 * A change in `cue` brings the next call forward.
 */
export function watch(name, question, every, load, cue = null) {
  const feed = feeds.get(name) ?? new Feed();
  const [asked, cued] = [JSON.stringify(question), JSON.stringify(cue)];
  feeds.set(name, feed);
  watched.add(name);
  Object.assign(feed, { load, every });
  if (feed.asked !== asked) {
    Object.assign(feed, { asked, cued, stale: feed.value !== undefined });
    feed.refresh();
  } else if (feed.cued !== cued && !feed.busy) {
    feed.cued = cued;
    feed.refresh();
  }
  return feed;
}

export const watchPath = (path, every, parameters = {}, cue = null) =>
  watch(path, parameters, every, (signal) => get(path, parameters, signal), cue);

/** Runs `describe`, and ends the feeds that it no longer watches. */
export function watching(describe) {
  watched = new Set();
  const description = describe();
  for (const [name, feed] of feeds) {
    if (watched.has(name)) continue;
    feed.stop();
    feeds.delete(name);
  }
  return description;
}

export const refreshAll = () => Promise.all([...feeds.values()].map((feed) => feed.refresh()));

/** Why what is on the screen may be out of date. */
export const outage = () =>
  [...watched].map((name) => feeds.get(name).error).find((error) => error?.passing);

document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
