// How a job, a task or a subtask is getting on.

import { h } from "../core/dom.js";
import { duration, number, secondsBetween } from "../core/format.js";
import { icon } from "./icons.js";

/** The API's counts, in the order of the progress bar. */
export const COUNTS = ["finished", "failed", "canceled", "running", "queued", "held"];

export const hasEnded = ({ state }) => ["Finished", "Failed", "Canceled"].includes(state);
export const endedCount = (counts) => counts.finished + counts.failed + counts.canceled;

/** A filter's name stands for these of the API's statuses. */
const FILTERED = {
  Active: ["Configuring", "Queued", "Held", "Waiting", "Running", "Suspended", "Exiting"],
  Running: ["Running", "Suspended", "Exiting"],
  Queued: ["Configuring", "Queued", "Waiting"],
};
export const statusesIn = (filter = "") => filter.split(",").flatMap((name) => (Object.hasOwn(FILTERED, name) ? FILTERED[name] : name));

/** The API counts those that are held among the queued. */
export const countOf = (counts, name) => (/^queued$/i.test(name) ? counts.queued - counts.held : counts[name.toLowerCase()] ?? counts.total);

/** The name of its icon and of its colour. The server decides it, from what qstat shows. */
export const lookOf = ({ status }) => status.toLowerCase();
export const isWaiting = ({ status }) => ["Configuring", "Queued", "Held", "Waiting"].includes(status);

export function badge(work) {
  const alsoHeld = !isWaiting(work) && work.holds ? ", held" : "";
  return h("span.badge", { class: lookOf(work) }, icon(lookOf(work)), work.status + alsoHeld);
}

/** Of a job, a task or a subtask. The clock stands still while nothing of it runs. */
export const runTime = (work) =>
  work.started_at && !isWaiting(work) && work.status !== "Suspended" ? duration(secondsBetween(work.started_at, work.ended_at)) : "";

export function progressBar(counts) {
  const present = COUNTS.filter((name) => countOf(counts, name));
  const label = present.map((name) => `${number(countOf(counts, name))} ${name}`).join(", ") || "no tasks";
  return h(
    "span.bar",
    { role: "img", "aria-label": label, title: label },
    present.map((name) => h("span", { key: name, class: name, style: { "flex-grow": countOf(counts, name) } })),
  );
}

/** A single run has none to show: its state says it all. */
export const progress = (counts) =>
  counts.total > 1 &&
  h(
    "span.progress",
    progressBar(counts),
    h("span", `${number(endedCount(counts))}/${number(counts.total)}`),
    counts.failed > 0 && h("span.failed.toned", `${number(counts.failed)} failed`),
  );

/** A reason that says more than the state does. */
export const telling = ({ state, reason }) =>
  reason && state !== "Finished" && !["started", "tasks", "array"].includes(reason.kind) ? reason : null;

/** From qsub. Its `command` is only its name. */
export const isScript = ({ kind }) => kind === "script" || kind === "array";
