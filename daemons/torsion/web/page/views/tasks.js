// A job's tasks, or one sweep's subtasks, beside the one that is open.

import { h } from "../core/dom.js";
import { watchPath } from "../core/feeds.js";
import { counted } from "../core/format.js";
import { address, wholeOption } from "../core/route.js";
import { empty, pending, prose } from "../parts/notices.js";
import { badge, progress, runTime, telling } from "../parts/status.js";
import { pager, table } from "../parts/table.js";
import { inspector } from "./inspector.js";
import { PAGE, opener, pace, pageOf, subtasksOf } from "./subtasks.js";

/** An uneven array has subtasks, and no range. */
const hasSubtasks = (task) => Boolean(task.sweep || task.indices);

export function tasksOf(job, taskId, subtaskId) {
  if (!job.task_count)
    return h("div.card", empty("configuring", "No tasks yet", `Add one with \`job add ${job.id} COMMAND\`, and then submit the job.`));
  const only = job.task_count === 1;
  taskId ||= only ? 1 : 0;
  // The tasks around the one that is open, which also tell whether it is a sweep.
  const first = taskId ? pageOf(taskId) : wholeOption("from") || 1;
  const feed = watchPath(`jobs/${job.id}/tasks`, pace(job), { cursor: first, limit: PAGE }, [job.counts, job.status]);
  const task = feed.value?.tasks.find((each) => each.task_id === taskId);
  if (!feed.value || (feed.stale && taskId && !task)) return h("div.card", pending(feed));

  let view = { list: !only && taskList(job, feed, first, task), close: !only && address(`jobs/${job.id}`, { from: first > 1 && first }) };
  const swept = task && hasSubtasks(task);
  if (swept) view = subtasksOf(job, task, subtaskId);
  const open = swept ? subtaskId > 0 : taskId > 0;
  return h("div.split", { class: view.list && open ? "both" : "" }, view.list, open && inspector(job, { taskId, subtaskId, task, ...view }));
}

function taskList(job, feed, first, current) {
  const { tasks, next } = feed.value;
  const columns = [
    { title: "Task", class: "id", cell: (task) => task.task_id },
    {
      title: "Name",
      class: "name",
      cell: (task) => [
        opener(`#/jobs/${task.id}`, !hasSubtasks(task), h("bdi", task.name || task.command || `Task ${task.task_id}`)),
        h("span.reason", telling(task) ? prose(task.reason.cause) : task.name && h("code", task.command)),
      ],
    },
    { title: "State", class: "state", cell: badge },
    { title: "Progress", class: "done from-medium", cell: (task) => progress(task.counts) },
    { title: "After", class: "word from-wide", cell: (task) => task.depends_on.join(", ") },
    { title: "Run time", class: "amount from-wide", cell: runTime },
  ];
  const page = (from) => address(`jobs/${job.id}`, { from });
  return h(
    "section.card",
    { key: "tasks", "aria-label": "Tasks", tabindex: -1 },
    table("Tasks", columns, tasks, { current: current?.id, stale: feed.stale }),
    pager(counted(job.task_count, "task"), ["Previous", first > 1 && page(Math.max(first - PAGE, 1))], ["Next", !feed.stale && next && page(next)]),
  );
}
