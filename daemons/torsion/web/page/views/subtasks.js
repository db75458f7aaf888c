// The subtasks of a sweep or an array: a page of them, their filter, and the way between them.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { watch } from "../core/feeds.js";
import { number } from "../core/format.js";
import { address, pageTrail, route, wholeOption } from "../core/route.js";
import { focusOn } from "../core/screen.js";
import { printed } from "../core/terminal.js";
import { actionButton } from "../parts/actions.js";
import { icon } from "../parts/icons.js";
import { empty, pending, prose } from "../parts/notices.js";
import { toast } from "../parts/overlays.js";
import { badge, countOf, hasEnded, isScript, runTime, statusesIn, telling } from "../parts/status.js";
import { keepingFocused, pager, searchBox, switcher, table } from "../parts/table.js";

export const PAGE = 50;
const FILTERS = ["Running", "Queued", "Held", "Finished", "Failed", "Canceled"];

// A list follows its job's counts at once; its own polls are for what they do not show.
export const pace = (job) => (hasEnded(job) ? 30_000 : 2000);
export const pageOf = (id) => id - ((Math.max(id, 1) - 1) % PAGE) || 1;

export const opener = (href, opensOutput, label) =>
  h("a.opener", { href, onclick: () => opensOutput && focusWhenOpen(href) }, label);

function focusWhenOpen(href) {
  const focus = () => focusOn(".inspector");
  if (href === location.hash) focus();
  else addEventListener("hashchange", focus, { once: true });
}

/** The `list`, and for the inspector its `close` and `steps`. */
export function subtasksOf(job, task, subtaskId) {
  const { state = "", trail } = route().options;
  const from = wholeOption("from") || (state ? 1 : pageOf(subtaskId));
  const fetchPage = (first, more, signal) =>
    get(`jobs/${job.id}/subtasks`, { task: task.task_id, status: statusesIn(state), cursor: `${task.task_id}.${first}`, limit: PAGE, ...more }, signal);
  const load = async (signal, previous) => {
    const { subtasks, next } = await fetchPage(from, { output: job.controllable }, signal);
    const reload = (each) => get(`jobs/${job.id}/tasks/${task.task_id}/subtasks/${each.subtask_id}`, {}, signal);
    const order = (a, b) => a.subtask_id - b.subtask_id;
    return { subtasks: await keepingFocused(subtasks, previous?.subtasks, reload, order), next: next && Number(next.split(".")[1]) };
  };
  const feed = watch(`subtasks ${task.id}`, [state, from], pace(job), load, [task.counts, task.status]);
  const { subtasks, next } = feed.value ?? {};

  // A page is its options in the address. Only with a filter is the one before it unknown.
  const { back, onward } = pageTrail(from);
  const pages = {
    here: { state, from: from > 1 && from, trail },
    back: from > 1 && (state ? { state, from: back.cursor, trail: back.trail } : { from: Math.max(from - PAGE, 1) }),
    next: !feed.stale && next && { state, from: next, trail: state && onward },
  };
  const open = (id, page) => location.replace(address(`jobs/${task.id}.${id}`, page));
  const ids = (rows) => rows.map((each) => each.subtask_id);
  const [before, after] = subtasks && !feed.stale ? [ids(subtasks).findLast((id) => id < subtaskId), ids(subtasks).find((id) => id > subtaskId)] : [];
  const toEarlierPage = async () => {
    const last = ids((await fetchPage(pages.back.from || 1)).subtasks).findLast((id) => id < subtaskId);
    if (last) open(last, pages.back);
  };
  const steps = state
    ? {
        previous: before ? () => open(before, pages.here) : pages.back && (() => toEarlierPage().catch((error) => toast(error.message, "failed"))),
        next: after ? () => open(after, pages.here) : pages.next && (() => open(next, pages.next)),
      }
    : { previous: subtaskId > 1 && (() => open(subtaskId - 1)), next: subtaskId < task.counts.total && (() => open(subtaskId + 1)) };

  const page = (options) => options && address(`jobs/${task.id}`, options);
  const list = h(
    "section.card",
    { key: "subtasks", "aria-label": "Subtasks", tabindex: -1 },
    heading(job, task),
    h("div.toolbar", filters(task, state), (task.counts.total > PAGE || task.indices) && goToNumber(job, task)),
    !subtasks && pending(feed),
    subtasks?.length === 0 && empty("search", "No such subtasks", state ? `None ${from > 1 ? "from here on " : ""}is ${state.toLowerCase()}.` : "The sweep ends before this."),
    subtasks?.length > 0 && table("Subtasks", columns(job, pages.here), subtasks, { current: `${task.id}.${subtaskId}`, stale: feed.stale }),
    (from > 1 || next) &&
      pager(
        `${number(subtasks?.length ?? 0)} of ${number(countOf(task.counts, state))}`,
        [state && from > 1 && !back.known ? "First" : "Previous", page(pages.back)],
        ["Next", page(pages.next)],
      ),
  );
  return { list, close: page(pages.here), steps: { previous: steps.previous || null, next: steps.next || null } };
}

const columns = (job, page) => [
  { title: isScript(job) ? "Index" : "No.", class: "id", cell: (each) => (isScript(job) ? each.member : each.subtask_id) },
  {
    title: isScript(job) ? "Id in qstat" : "Command line",
    class: "name",
    cell: (each) => opener(address(`jobs/${each.id}`, page), true, h("code", isScript(job) ? `${job.id}[${each.member}]` : each.command || each.name || each.id)),
  },
  { title: "State", class: "state", cell: badge },
  { title: isScript(job) ? "Remark" : "Last line of output", class: "last from-medium", cell: lastWord },
  { title: "Node", class: "word from-wide", cell: (each) => each.nodes.join(", ") },
  { title: "Run time", class: "amount from-wide", cell: runTime },
];

function lastWord(subtask) {
  const line = printed(subtask.output ?? "").trimEnd().split("\n").at(-1);
  if (line) return h("code", line);
  return hasEnded(subtask) && telling(subtask) && prose(subtask.reason.cause);
}

function heading(job, task) {
  const among = job.task_count > 1;
  const { start, end, step } = task.sweep ?? {};
  const range = task.indices
    ? `Indices ${task.indices}`
    : `${job.kind === "tasks" ? "Sweep" : "Members"} from ${number(start)} to ${number(end)}${step > 1 ? ` in steps of ${number(step)}` : ""}`;
  return h(
    "div.card-head",
    among && h("a.button.quiet", { href: `#/jobs/${job.id}` }, icon("left"), "All tasks"),
    h(
      "div.grow",
      h("h2", among && task.name ? h("bdi", task.name) : h("code", task.command || task.name || `Task ${task.id}`)),
      h("p.muted", range, task.depends_on.length > 0 && `, after ${task.depends_on.join(", ")}`),
    ),
    job.controllable &&
      h(
        "div.actions",
        among && ["requeue", "cancel"].map((verb) => actionButton(verb, [task], { suffix: " task" })),
        job.kind === "tasks" && h("a.button", { href: address("new/sweep", { like: task.id }) }, icon("copy"), "Edit as new"),
      ),
  );
}

function filters(task, state) {
  const choices = ["", ...FILTERS].map((name) => ({
    label: [name || "All", h("span.count", number(countOf(task.counts, name)))],
    href: address(`jobs/${task.id}`, { state: name }),
    current: name === state,
  }));
  return switcher("State of the subtasks", choices);
}

/** The number is that of the list's first column, which for an array is the index. */
function goToNumber(job, task) {
  const find = async (wanted) => {
    if (!task.indices) return wanted >= 1 && wanted <= task.counts.total && wanted;
    const unknown = (error) => (error.passing ? Promise.reject(error) : { subtasks: [] });
    return (await get(`jobs/${job.id}/subtasks`, { member: wanted }).catch(unknown)).subtasks[0]?.subtask_id;
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    const typed = event.target.elements[0].value.replaceAll(",", "").trim();
    try {
      const found = /^\d+$/.test(typed) && (await find(Number(typed)));
      if (!found) return toast(task.indices ? `The array has the indices ${task.indices}` : `The subtasks are numbered from 1 to ${number(task.counts.total)}`, "warning");
      focusWhenOpen(`#/jobs/${task.id}.${found}`);
      location.hash = `#/jobs/${task.id}.${found}`;
    } catch (error) {
      toast(error.message, "failed");
    }
  };
  return h("form.jump", { onsubmit }, searchBox("Go to number", { inputmode: "numeric" }));
}
