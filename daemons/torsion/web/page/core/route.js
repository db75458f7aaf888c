// Everything worth a bookmark is in the address: `#/jobs/33.1.4?state=Failed`.

import { redraw } from "./screen.js";

export function route() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, subject = "", tab = ""] = path.split("/");
  const options = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { path, section: section || "jobs", subject, tab, options };
}

export function address(path, options = {}) {
  const query = String(new URLSearchParams(Object.entries(options).filter(([, value]) => value)));
  return `#/${path}${query && "?"}${query}`;
}

/** This address with some options changed; an empty one is dropped. */
export function here(changes) {
  const { path, options } = route();
  return address(path || "jobs", { ...options, ...changes });
}

/** For typing and arrow keys, which would fill the browser's history. */
export function adjust(changes) {
  history.replaceState(history.state, "", here(changes));
  redraw();
}

/** An option that should be a whole number; 0 if it is not. */
export const wholeOption = (name) => Number(/^\d{1,15}$/.exec(route().options[name] ?? "") ?? 0);

const LONGEST_TRAIL = 30;

/**
 * The server pages only forwards, so the option `trail` has the cursors of the pages before this.
 * Returns the `back` page, which is the first if it is not `known`, and the trail of the next.
 */
export function pageTrail(cursor) {
  const cursors = route().options.trail?.match(/\d{1,15}/g) ?? [];
  return {
    back: { known: cursors.length > 0, cursor: Number(cursors.at(-1) ?? 0), trail: cursors.slice(0, -1).join(".") },
    onward: [...cursors, cursor].slice(-LONGEST_TRAIL).join("."),
  };
}
