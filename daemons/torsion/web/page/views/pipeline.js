// The jobs that dependencies link to this one, and the order of its own tasks, as graphs.

import { h } from "../core/dom.js";
import { watchPath } from "../core/feeds.js";
import { counted, some } from "../core/format.js";
import { graph } from "../parts/graph.js";
import { empty, pending } from "../parts/notices.js";
import { badge, hasEnded, lookOf, progress } from "../parts/status.js";
import { rerunButton, reviveButton } from "./job-changes.js";

const MOST_TASKS = 200;
const MOST_REPAIRS = 5;
const LINES = { finished: "met", queued: "not yet met", failed: "broken" };

const box = (number, name, work, after) => [
  h("span.box-name", { title: name }, h("span.muted", number), h("bdi", name)),
  h("span.box-state", badge(work), progress(work.counts)),
  h("span.reason", { title: after }, after),
];

const watchPipeline = (job, every) => watchPath(`jobs/${job.id}/pipeline`, every, {}, job.status);

/** The buttons that bring these jobs back: one for each failure, and for each job that a rerun has left behind. */
function repairs(jobs) {
  const byId = new Map(jobs.map((each) => [each.id, each]));
  const isCause = ({ counts }) => counts.failed > 0 || counts.canceled > 0;
  const blocks = ({ job_id, kind, met }) => !met && (kind.includes("notok") || !byId.has(job_id) || isCause(byId.get(job_id)));
  const repair = (each) =>
    each.counts.failed > 0 ? rerunButton(each, `Rerun job ${each.id}…`) : each.revivable && !each.depends_on.some(blocks) && reviveButton(each);
  return jobs.filter((each) => each.controllable).sort((a, b) => a.id - b.id).map(repair).filter(Boolean).slice(0, MOST_REPAIRS);
}

/** For a job that a broken dependency has ended, the buttons that bring it back. */
export function repairsFor(job) {
  if (!hasEnded(job) || !job.counts.canceled) return [];
  const byId = new Map(watchPipeline(job, 10_000).value?.jobs.map((each) => [each.id, each]));
  if (!byId.get(job.id)?.revivable) return [];
  const upstream = new Set([byId.get(job.id)]);
  for (const { revivable, depends_on } of upstream)
    for (const { job_id, met } of revivable ? depends_on : []) if (!met && byId.has(job_id)) upstream.add(byId.get(job_id));
  return repairs([...upstream]);
}

export function pipelineOf(job) {
  const feed = watchPipeline(job, 3000);
  if (!feed.value) return h("div.card", pending(feed));
  const cards = [feed.value.jobs.length > 1 && jobGraph(job, feed.value), job.task_count > 1 && taskGraph(job)];
  if (cards.some(Boolean)) return h("div.split", cards);
  return h("div.card", empty("pipeline", "No dependencies", "This job waits for no other, and none waits for it. `qsub -W depend=afterok:JOB` links jobs."));
}

function jobGraph(job, { jobs, complete }) {
  const nodes = jobs
    .toSorted((a, b) => a.id - b.id)
    .map((each) => {
      const kinds = [...Map.groupBy(each.depends_on, ({ kind }) => kind)];
      const after = kinds.map(([kind, alike]) => `${kind} ${some(alike.map(({ job_id }) => job_id), 3)}`).join("; ");
      return { id: each.id, href: `#/jobs/${each.id}`, look: lookOf(each), current: each.id === job.id, content: box(each.id, each.name, each, after) };
    });
  const edges = jobs.flatMap(({ id, depends_on }) =>
    depends_on.map(({ job_id, kind, met, broken }) => ({ from: job_id, to: id, look: broken ? "failed" : met ? "finished" : "queued", label: kind })),
  );
  const revivable = jobs.filter((each) => each.revivable).length;
  return h(
    "section.card",
    { key: "jobs" },
    h(
      "div.card-head",
      h(
        "div.grow",
        h("h2", complete ? counted(jobs.length, "job") : `The nearest ${counted(jobs.length, "job")}`),
        revivable > 0 && h("p.muted", `${counted(revivable, "job")} ended only because a dependency broke. Rerunning what failed brings ${revivable > 1 ? "them" : "it"} back.`),
      ),
      h("div.actions", repairs(jobs)),
    ),
    graph("Pipeline", nodes, edges),
    h("ul.legend.graph-legend", { "aria-label": "Legend" }, Object.entries(LINES).map(([look, text]) => h("li", h("span.swatch", { class: look }), text))),
  );
}

function taskGraph(job) {
  const { tasks = [], next } = watchPath(`jobs/${job.id}/tasks`, hasEnded(job) ? 30_000 : 3000, { limit: MOST_TASKS }, job.counts).value ?? {};
  if (!tasks.some((task) => task.depends_on.length)) return null;
  const named = Map.groupBy(tasks, (task) => task.name.trim().toLowerCase());
  const look = (parent) => (parent.state === "Finished" ? "finished" : hasEnded(parent) ? "failed" : "queued");
  const edges = tasks.flatMap((task) =>
    task.depends_on.flatMap((name) => (named.get(name.trim().toLowerCase()) ?? []).map((parent) => ({ from: parent.id, to: task.id, look: look(parent), label: name }))),
  );
  const nodes = tasks.map((task) => ({
    id: task.id,
    href: `#/jobs/${task.id}`,
    look: lookOf(task),
    content: box(task.id, task.name || task.command, task, task.depends_on.length ? `after ${task.depends_on.join(", ")}` : ""),
  }));
  const heading = next ? `The first ${counted(tasks.length, "task")} of job ${job.id}` : `The tasks of job ${job.id}`;
  return h("section.card", { key: "tasks" }, h("div.card-head", h("h2", heading)), graph("Order of the tasks", nodes, edges));
}
