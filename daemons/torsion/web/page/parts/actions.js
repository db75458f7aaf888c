// Cancel, hold, release, requeue and submit, for one thing or for many jobs.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { refreshAll } from "../core/feeds.js";
import { counted } from "../core/format.js";
import { icon } from "./icons.js";
import { ask, toast } from "./overlays.js";
import { hasEnded } from "./status.js";

const countsOf = (work) => work.counts ?? { [work.state.toLowerCase()]: 1 };

const ACTIONS = {
  submit: { label: "Submit", done: "Submitted", icon: "start", suits: (job) => job.counts.total > 0 },
  hold: { label: "Hold", done: "Held", icon: "hold", suits: (job) => !hasEnded(job) && !job.holds && job.counts.queued > 0 },
  release: { label: "Release", done: "Released", icon: "start", suits: (job) => !hasEnded(job) && job.holds !== "" },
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

function pathOf(work) {
  if (!work.task_id) return `jobs/${work.id}`;
  const task = `jobs/${work.job_id}/tasks/${work.task_id}`;
  return work.subtask_id ? `${task}/subtasks/${work.subtask_id}` : task;
}

const named = (targets) =>
  targets.length === 1 ? `${nounOf(targets[0])} ${targets[0].id}` : counted(targets.length, "job");

/** It stays in place when it suits none of `candidates`, so that it keeps the focus. */
export function actionButton(verb, candidates, { key = verb, suffix = "", primary = false } = {}) {
  const action = ACTIONS[verb];
  const targets = candidates.filter(action.suits);
  return h(
    "button.button",
    {
      key,
      type: "button",
      class: primary ? "primary" : "",
      title: action.hint,
      "aria-disabled": !targets.length,
      onclick: () => targets.length && !acting && act(verb, targets),
    },
    icon(action.icon),
    action.label + suffix,
  );
}

/** A parent usually has the lower number, so in this order no dependent job starts too early. */
function inDependencyOrder(verb, targets) {
  if (verb === "requeue") return [...targets].sort((a, b) => a.id - b.id);
  if (verb === "cancel") return [...targets].sort((a, b) => b.id - a.id);
  return targets;
}

async function act(verb, targets) {
  const body = verb === "cancel" ? await confirmCancel(targets) : undefined;
  if (body === null) return;
  acting = true;
  const done = [];
  const refusals = [];
  for (const target of inDependencyOrder(verb, targets)) {
    const query = verb === "release" ? `?holds=${target.holds}` : "";
    await post(`${pathOf(target)}/${verb}${query}`, body).then(
      () => done.push(target),
      (error) => refusals.push({ target, error }),
    );
    if (refusals.at(-1)?.error.passing) break;
  }
  acting = false;
  if (done.length) toast(`${ACTIONS[verb].done} ${named(done)}`);
  if (refusals.length) {
    const [{ target, error }] = refusals;
    const others = targets.length - done.length - 1;
    const more = others ? ` and ${others} more` : "";
    toast(`Could not ${verb} ${named([target])}${more}: ${error.message}`, "failed");
  }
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
