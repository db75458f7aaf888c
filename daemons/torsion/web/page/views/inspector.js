// One subtask or basic task: its output first, and then how it ran.

import { h } from "../core/dom.js";
import { watchPath } from "../core/feeds.js";
import { moment, pairs } from "../core/format.js";
import { address } from "../core/route.js";
import { focusOn } from "../core/screen.js";
import { actionButton, nounOf } from "../parts/actions.js";
import { iconButton } from "../parts/icons.js";
import { because, facts, literal, pending } from "../parts/notices.js";
import { badge, hasEnded, isScript, lookOf, telling } from "../parts/status.js";
import { outputOf } from "./output.js";
import { useOfRun } from "./use.js";

/**
 * `close` is the address without the inspector, unless there is nothing else to show.
 * `steps` has a function for each neighbour that the subtask has, `previous` and `next`.
 */
export function inspector(job, { taskId, subtaskId, task, close, steps }) {
  const id = `${job.id}.${taskId}${subtaskId ? `.${subtaskId}` : ""}`;
  // Each run has a feed of its own, so that nothing here can show or act on the one before.
  const feed = watchPath(`jobs/${job.id}/tasks/${taskId}/subtasks/${subtaskId}`, hasEnded(job) ? 30_000 : 1500, {}, [job.counts, job.status]);
  const run = feed.value;
  const step = (symbol, label, go) => iconButton(symbol, label, { "aria-disabled": !go, onclick: () => go?.() });
  const onclose = () => {
    const toRow = () => focusOn(`tr[data-id="${id}"] .opener`);
    addEventListener("hashchange", toRow, { once: true });
  };
  const index = isScript(job) && subtaskId > 0 && run && h("code.muted", `${job.id}[${run.member}]`);
  return h(
    "section.card.inspector",
    { key: "inspector", "aria-labelledby": "inspected", tabindex: -1 },
    h(
      "div.card-head",
      { class: close ? "" : "unseen" },
      h("h2", { id: "inspected" }, `${subtaskId ? "Subtask" : "Task"} ${id}`),
      index,
      run && close && badge(run),
      h(
        "div.tools",
        steps && [step("left", "Previous subtask", steps.previous), step("right", "Next subtask", steps.next)],
        close && iconButton("close", "Close", { href: close, "data-escape": "", onclick: onclose }),
      ),
    ),
    run
      ? h(
          "div.body",
          { key: id },
          telling(run) && (close || run.reason.kind !== job.reason?.kind) && because(lookOf(run), run.reason),
          job.controllable ? outputOf(job, run) : h("p.muted", `Only ${job.owner} and the operators can read its command line and output.`),
          h("div.particulars", useOfRun(run), particulars(run, task)),
          close && job.controllable && h("div.actions", ["hold", "release", "requeue", "cancel"].map((verb) => actionButton(verb, [run], { suffix: ` ${nounOf(run)}` }))),
        )
      : pending(feed, 4),
  );
}

function particulars(run, task) {
  const nodeLink = (name) => h("a", { href: address("nodes", { node: name }) }, name);
  return facts([
    ["Exit code", run.exit_code],
    [run.nodes.length > 1 ? "Nodes" : "Node", run.nodes.length > 0 && h("span.links", run.nodes.map(nodeLink))],
    ["Started", run.started_at && moment(run.started_at)],
    ["GPUs", run.gpus || null],
    ["Attempt", run.attempt > 1 && run.attempt],
    ["After", task?.depends_on.join(", ")],
    ["Directory", literal(run.workdir)],
    ["Input", literal(run.stdin)],
    ["Output file", literal(run.stdout)],
    ["Error file", run.stderr !== run.stdout && literal(run.stderr)],
    ["Variables", task && literal(pairs(task.environment))],
  ]);
}
