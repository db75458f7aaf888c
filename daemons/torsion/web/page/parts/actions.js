// Cancel, hold, release, requeue and submit, for one thing or for many jobs.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { refreshAll } from "../core/feeds.js";
import { counted } from "../core/format.js";
import { icon } from "./icons.js";
import { ask, toast } from "./overlays.js";
import { hasEnded } from "./status.js";

const countsOf = (work) => work.counts ?? { [work.state.toLowerCase()]: 1 };

// A dependency shows as a hold too, but no Release ends it.
const isHeld = ({ reason }) => ["held", "tasks_held"].includes(reason?.kind);
const canHold = (work) => (work.task_id ? work.state === "Queued" && !isHeld(work) : !hasEnded(work) && !work.holds && work.counts.queued > 0);
const canRelease = (work) => (work.task_id ? isHeld(work) : !hasEnded(work) && (work.holds !== "" || work.held_members > 0));

const ACTIONS = {
  submit: { label: "Submit", done: "Submitted", icon: "start", suits: (job) => job.counts.total > 0 },
  hold: { label: "Hold", done: "Held", icon: "hold", suits: canHold },
  release: { label: "Release", done: "Released", icon: "start", suits: canRelease },
  requeue: {
    label: "Requeue",
    done: "Requeued",
    icon: "requeue",
    hint: "Run again what failed or was canceled",
    suits: (work) => countsOf(work).failed > 0 || countsOf(work).canceled > 0,
  },
  cancel: { label: "Cancel", done: "Canceled", icon: "close", suits: (work) => !hasEnded(work) },
};

let acting = false;

export const nounOf = (work) => (work.subtask_id ? "subtask" : work.task_id ? "task" : "job");

function pathOf(work, verb) {
  if (!work.task_id) return `jobs/${work.id}`;
  const task = `jobs/${work.job_id}/tasks/${work.task_id}`;
  return work.subtask_id || verb === "hold" || verb === "release" ? `${task}/subtasks/${work.subtask_id}` : task;
}

const named = (targets) =>
  targets.length === 1 ? `${nounOf(targets[0])} ${targets[0].id}` : counted(targets.length, "job");

/** It stays in place when it suits none of `candidates`, so that it keeps the focus. */
export function actionButton(verb, candidates, { suffix = "", primary = false, onDone } = {}) {
  const action = ACTIONS[verb];
  const targets = candidates.filter(action.suits);
  return h(
    "button.button",
    {
      key: verb,
      type: "button",
      class: primary ? "primary" : "",
      title: action.hint,
      "aria-label": suffix ? action.label + suffix : null,
      "aria-disabled": !targets.length,
      // The second click of a double click would act on what the first has changed.
      onclick: ({ detail: clicks }) => targets.length && clicks < 2 && !acting && act(verb, targets, onDone),
    },
    icon(action.icon),
    action.label + (suffix === " task" ? suffix : ""),
  );
}

/** A parent usually has the lower number, so in this order no dependent job starts too early. */
function inDependencyOrder(verb, targets) {
  if (verb === "requeue") return [...targets].sort((a, b) => a.id - b.id);
  if (verb === "cancel") return [...targets].sort((a, b) => b.id - a.id);
  return targets;
}

async function act(verb, targets, onDone) {
  const body = verb === "cancel" ? await confirmCancel(targets) : undefined;
  if (body === null) return;
  acting = true;
  const done = [];
  const refusals = [];
  let unsure = null;
  for (const target of inDependencyOrder(verb, targets)) {
    const query = verb === "release" && target.holds ? `?holds=${target.holds}` : "";
    await post(`${pathOf(target, verb)}/${verb}${query}`, body).then(
      () => done.push(target),
      (error) => (error.passing ? (unsure = { target, error }) : refusals.push({ target, error })),
    );
    if (unsure) break;
  }
  onDone?.();
  if (done.length) toast(`${ACTIONS[verb].done} ${named(done)}`);
  if (refusals.length) {
    const [{ target, error }] = refusals;
    const others = refusals.length - 1;
    const more = others ? ` and ${others} more` : "";
    toast(`Could not ${verb} ${named([target])}${more}: ${error.message}`, "failed");
  }
  if (unsure) {
    const rest = targets.length - done.length - refusals.length - 1;
    const outcome = `It is not known whether ${named([unsure.target])} was ${ACTIONS[verb].done.toLowerCase()}`;
    toast(`${outcome}${rest ? `, and ${rest} more were left as they are` : ""}: ${unsure.error.message}`, "warning");
  }
  acting = false;
  refreshAll();
}

async function confirmCancel(targets) {
  const partly = targets.some(({ counts }) => counts?.running && counts.queued);
  const fields = await ask({
    title: `Cancel ${named(targets)}?`,
    body: [
      targets.length === 1 && targets[0].name && h("p.lead", h("bdi", targets[0].name)),
      h("p", "What is running is stopped, and what waits will not start. What has finished is kept."),
      partly && h("label.check", h("input", { type: "checkbox", name: "graceful" }), "Let what is running finish"),
    ],
    dismiss: targets.length === 1 ? "Keep it" : "Keep them",
    confirm: `Cancel ${named(targets)}`,
  });
  return fields && { graceful: fields.has("graceful") };
}
