// One job: how it is getting on and why, above one of its tabs.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { watch, watchPath } from "../core/feeds.js";
import { counted, duration, exactly, moment, number, pairs, secondsBetween, some } from "../core/format.js";
import { address, route } from "../core/route.js";
import { actionButton } from "../parts/actions.js";
import { secondsIn } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { because, facts, literal, notFound, pending } from "../parts/notices.js";
import { COUNTS, badge, countOf, endedCount, hasEnded, lookOf, progressBar, runTime, telling } from "../parts/status.js";
import { meter } from "../parts/summary.js";
import { switcher } from "../parts/table.js";
import { changeButton, rerunButton } from "./job-changes.js";
import { listAddress } from "./jobs.js";
import { pipelineOf, repairsFor } from "./pipeline.js";
import { tasksOf } from "./tasks.js";
import { timelineOf } from "./timeline.js";
import { useOfJob } from "./use.js";

const KINDS = { script: "Script", array: "Job array", tasks: "Job of tasks", command: "Command on nodes" };
const HOLDS = { u: "user", o: "operator", s: "system" };

export function jobPage() {
  const { subject, tab } = route();
  if (!/^\d{1,15}(\.\d{1,9}){0,2}$/.test(subject))
    return notFound("A job's address ends in its number, such as `33`, or in a subtask's, such as `33.1.4`.");
  const [id, taskId = 0, subtaskId = 0] = subject.split(".").map(Number);
  const feed = watchPath(`jobs/${id}`, 1000, { outlook: false });
  const job = feed.value;
  if (feed.error?.status === 404) return notFound(feed.error.message);
  const trail = h("nav.trail", { "aria-label": "Breadcrumb" }, h("a", { href: listAddress }, "Jobs"), icon("right"), `Job ${id}`);
  if (!job) return { title: `Job ${id}`, content: [trail, h("div.card", pending(feed))] };
  if (hasEnded(job)) feed.every = 5000;

  const panels = {
    "": [job.kind === "script" ? "Output" : "Tasks", () => tasksOf(job, taskId, subtaskId)],
    use: ["Use", () => useOfJob(job)],
    pipeline: ["Pipeline", () => pipelineOf(job)],
    timeline: ["Timeline", () => timelineOf(job)],
    details: ["Details", () => details(job)],
  };
  const shown = Object.hasOwn(panels, tab) ? tab : "";
  const tabs = Object.entries(panels).map(([name, [label]]) => ({
    label,
    href: `#/jobs/${subject}${name && "/"}${name}`,
    current: name === shown,
  }));
  return {
    title: `${job.name} (${lookOf(job)}) · Job ${id}`,
    content: [
      trail,
      h(
        "div.heading",
        h("h1", h("bdi", job.name)),
        h("span", { role: "status", "aria-label": "State of the job" }, badge(job)),
        job.controllable && actions(job),
      ),
      h("section.card.overview", { "aria-label": "Progress" }, howFar(job), milestones(job), explanation(job, shown !== "pipeline")),
      switcher("Parts of the job", tabs, "tabs"),
      h("div", { key: `panel ${shown}` }, panels[shown][1]()),
    ],
  };
}

const actions = (job) =>
  h(
    "div.actions",
    { role: "group", "aria-label": "Actions on the job", tabindex: -1 },
    job.state === "Configuring" && actionButton("submit", [job], { primary: true }),
    changeButton(job),
    ["hold", "release", "requeue", "cancel"].map((verb) => actionButton(verb, [job])),
  );

function howFar(job) {
  const { owner, queue, cores } = job;
  const [headline, ...below] = job.counts.total === 1 ? timeUsed(job) : tally(job.counts);
  const whose = `${owner} · ${queue}${cores ? ` · ${counted(cores, "core")} in use` : ""}`;
  return h("div.how-far", h("p.spread", headline, h("span.muted", whose)), below);
}

function tally(counts) {
  const entry = (name) => h("li", { key: name, class: name }, icon(name), `${number(countOf(counts, name))} ${name}`);
  return [
    h("span", h("strong", number(endedCount(counts))), ` of ${number(counts.total)} ended`),
    progressBar(counts),
    h("ul.legend", COUNTS.filter((name) => countOf(counts, name)).map(entry)),
  ];
}

/** All that is known of a single run's progress is how near it is to its time limit. */
function timeUsed(job) {
  const walltime = secondsIn(job.resources.walltime);
  const limit = Math.min(job.runtime || Infinity, walltime || Infinity);
  const used = runTime(job) ? secondsBetween(job.started_at, job.ended_at) : 0;
  const limited = limit < Infinity;
  return [
    runTime(job)
      ? h("span", h("strong", runTime(job)), limited ? ` of the ${duration(limit)} allowed` : " of run time")
      : h("span", h("strong", hasEnded(job) ? "Never started" : job.started_at ? job.status : "Not running"), limited && ` · may run for ${duration(limit)}`),
    limited && meter(used, limit),
  ];
}

function milestones(job) {
  const { submitted_at, started_at, ended_at } = job;
  const waited = submitted_at && duration(secondsBetween(submitted_at, started_at ?? ended_at));
  const step = (label, at, note) =>
    h(
      "li",
      { class: at ? "reached" : "" },
      h("span.label", label),
      at ? h("time", { datetime: at, title: exactly(at) }, moment(at)) : h("span.muted", ended_at ? "never" : "not yet"),
      note && h("span.muted", note),
    );
  return h(
    "ol.milestones",
    step("Submitted", submitted_at, waited && `${started_at || ended_at ? "waited" : "waiting"} ${waited}`),
    step("Started", started_at, started_at && (runTime(job) ? `${ended_at ? "ran" : "running"} ${runTime(job)}` : `now ${lookOf(job)}`)),
    step("Ended", ended_at),
  );
}

/** The scheduler is asked apart, so that the page never waits for it. */
function watchOutlook(job) {
  if (job.status !== "Queued") return job;
  const { value } = watch(`outlook ${job.id}`, null, 3000, (signal) => get(`jobs/${job.id}`, {}, signal), [job.reason, job.resources]);
  return value?.outlook ? value : job;
}

/** The pipeline's tab has the repairs itself. */
function explanation(job, withRepairs) {
  const { outlook, ...latest } = watchOutlook(job);
  const repairs = withRepairs && !job.counts.failed ? repairsFor(job) : [];
  const reason = telling(latest) ?? (repairs.length ? job.reason : null);
  const canRerun = job.controllable && job.counts.failed > 0 && job.kind !== "command";
  if (!reason) return null;
  return h(
    "div.why",
    { role: "note", "aria-label": "Reason" },
    because(
      job.status === "Running" && !job.holds ? "info" : lookOf(job),
      reason,
      outlook && h("p", `It is number ${number(outlook.place)} of ${number(outlook.line)} in line.`, outlook.start && ` Start: ${outlook.start}.`),
      outlook?.nodes.length > 0 && h("ul", outlook.nodes.map((line) => h("li", line))),
    ),
    canRerun && rerunButton(job, "Rerun with changes…"),
    repairs,
  );
}

function details(job) {
  const others = (name, value) => value && h("a", { href: address("jobs", { [name]: value }) }, value);
  const time = (at) => at && exactly(at);
  const group = (heading, entries) => h("section.card.padded", h("h2", heading), facts(entries));
  return h(
    "div.columns",
    group("Job", [
      ["Id in qstat", literal(job.pbs_id)],
      ["Kind", KINDS[job.kind]],
      ["Owner", others("user", job.owner)],
      ["Queue", others("queue", job.queue)],
      ["Project", others("project", job.project)],
      ["Account", job.account],
      ["Submitted from", job.submit_host],
      ["Created", time(job.created_at)],
      ["Started", time(job.started_at)],
      ["Ended", time(job.ended_at)],
      ["Exit status", job.exit_status],
    ]),
    group("Request", [
      ["Working directory", literal(job.workdir)],
      ["Resources", literal(pairs(job.resources))],
      ["Priority", job.priority],
      ["Holds", [...job.holds].map((kind) => HOLDS[kind]).join(", ")],
      ["Cores at most", job.max_cores || null],
      ["Time limit", job.runtime ? duration(job.runtime) : null],
      ["Valid exit codes", job.valid_exit_codes || "0"],
      ["If a task fails", job.kind === "tasks" && (job.fail_on_task_failure ? "the job stops" : "the others go on")],
      ["Nodes in use", some(job.nodes, 20)],
    ]),
  );
}
