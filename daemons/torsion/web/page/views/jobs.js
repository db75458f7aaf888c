// The list of jobs. The server filters and pages it, so its length does not matter here.

import { get, now } from "../core/api.js";
import { h } from "../core/dom.js";
import { watch, watchPath } from "../core/feeds.js";
import { ago, counted, exactly } from "../core/format.js";
import { adjust, here, pageTrail, route, wholeOption } from "../core/route.js";
import { redraw } from "../core/screen.js";
import { caller } from "../core/session.js";
import { actionButton } from "../parts/actions.js";
import { balances } from "../parts/balances.js";
import { formDialog } from "../parts/form-dialog.js";
import { icon } from "../parts/icons.js";
import { empty, pending, prose } from "../parts/notices.js";
import { badge, progress, runTime, statusesIn, telling } from "../parts/status.js";
import { summary } from "../parts/summary.js";
import { keepingFocused, pager, searchBox, select, switcher, table } from "../parts/table.js";

const PAGE = 50;
const TYPING_MS = 200;
const FILTERS = ["name", "state", "user", "queue", "project", "days"];
const STATES = ["", "Active", "Running", "Queued", "Held", "Finished", "Failed", "Canceled"];
const FIRST_PAGE = { before: "", trail: "" };
const SOMEONE_ELSE = ":"; // No user's name has a colon.
const DAYS = [["", "Any time"], ["1", "Last 24 hours"], ["7", "Last 7 days"], ["30", "Last 30 days"]];

const selected = new Set();
let typing = null; // { text, timer }, until the address has it

/** Where the list was left, for the way back from a job. */
export let listAddress = "#/jobs";

addEventListener("hashchange", () => {
  selected.clear();
  clearTimeout(typing?.timer);
  typing = null;
});

export function jobList() {
  const { options } = route();
  listAddress = here({});
  const feed = watch("jobs", options, 2000, (...rest) => findJobs(options, ...rest));
  const jobs = feed.value?.jobs ?? [];
  // A tick lasts only while its row is in sight, so that no action reaches a job unseen.
  for (const id of selected) if (!jobs.some((job) => job.id === id)) selected.delete(id);
  const chosen = jobs.filter((job) => selected.has(job.id));
  return {
    title: "Jobs",
    content: [
      h("h1", "Jobs"),
      summary(watchPath("load", 4000).value?.current),
      balances(3),
      h(
        "section.card.jobs",
        { "aria-label": "Job list" },
        filters(options, jobs),
        shortcut(typing?.text ?? options.name),
        jobs.length ? table("Jobs", columns(jobs), jobs, feed) : nothing(feed, options),
        chosen.length > 0 && bulkActions(chosen),
        jobs.length > 0 && pages(feed),
      ),
    ],
  };
}

/** A rare match takes several requests, and what has been found is shown meanwhile. */
async function findJobs({ name, state, user, queue, project }, signal, previous, publish) {
  const days = Math.min(wholeOption("days"), 10_000);
  const since = days ? new Date(now() - days * 86_400_000).toISOString() : "";
  const query = { name: name?.trim(), status: statusesIn(state), user, queue, project, since };
  let [jobs, next] = [[], wholeOption("before")];
  for (;;) {
    const page = await get("jobs", { ...query, limit: PAGE - jobs.length, cursor: next }, signal);
    [jobs, next] = [[...jobs, ...page.jobs], page.next];
    if (next === null || jobs.length >= PAGE) break;
    if (!previous) publish({ jobs, next, searching: true });
  }
  const reload = (job) => get(`jobs/${job.id}`, {}, signal);
  return { jobs: await keepingFocused(jobs, previous?.jobs, reload, (a, b) => b.id - a.id), next };
}

function narrow(changes) {
  selected.clear();
  adjust({ ...changes, ...FIRST_PAGE });
}

/** Someone whose jobs are all in the history may be missing from the menu. */
const askForOwner = () =>
  formDialog({
    title: "Whose jobs?",
    fields: { user: { label: "User name" } },
    rows: [["user"]],
    confirm: "Show their jobs",
    send: (text) => narrow({ user: text("user") }),
  });

function filters(options, jobs) {
  const me = caller()?.user;
  const queues = watchPath("queues", 30_000).value?.queues ?? [];
  const known = watchPath("owners", 30_000).value?.owners ?? [];
  const owners = [...new Set([...known, ...jobs.map((job) => job.owner)])].filter((name) => name !== me).sort();
  const choice = (label, name, choices) =>
    select(label, options[name] ?? "", choices, (value) => (value === SOMEONE_ELSE ? (redraw(), askForOwner()) : narrow({ [name]: value })));
  const states = STATES.map((state) => ({
    label: state || "All",
    href: here({ state, ...FIRST_PAGE }),
    current: state === (options.state ?? ""),
  }));
  return h(
    "div.toolbar",
    h(
      "form.grow",
      { role: "search", onsubmit: openNumber },
      searchBox("Name or job number", { value: typing?.text ?? options.name ?? "", oninput: type }),
    ),
    switcher("State", states),
    choice("Owner", "user", [["", "Everyone"], ...(me ? [[me, "My jobs"]] : []), ...owners.map((name) => [name, name]), [SOMEONE_ELSE, "Someone else…"]]),
    choice("Queue", "queue", [["", "All queues"], ...queues.map(({ name }) => [name, name])]),
    options.project && choice("Project", "project", [["", "All projects"]]),
    choice("Created", "days", DAYS),
  );
}

function type({ target: { value: text } }) {
  clearTimeout(typing?.timer);
  const settle = () => {
    typing = null;
    narrow({ name: text });
  };
  typing = { text, timer: setTimeout(settle, TYPING_MS) };
  redraw();
}

/** `33`, `33.1.4`, and qstat's `33.head` or `33[].head`. */
const idIn = (text = "") => /^\d{1,15}(\.\d{1,9}){0,2}(?=(\[\d*\])?(\.[a-z].*)?$)/i.exec(text.trim())?.[0];

function shortcut(text) {
  const id = idIn(text);
  const label = `Open ${["job", "task", "subtask"][id?.split(".").length - 1]} ${id}`;
  return id && h("a.shortcut", { href: `#/jobs/${id}` }, label, h("kbd", { "aria-hidden": true }, "Enter"));
}

function openNumber(event) {
  event.preventDefault();
  const id = idIn(event.target.elements[0].value);
  if (id) location.hash = `#/jobs/${id}`;
}

function tick(label, jobs) {
  const ticked = jobs.filter((job) => selected.has(job.id)).length;
  const onchange = ({ target }) => {
    for (const { id } of jobs) selected[target.checked ? "add" : "delete"](id);
    redraw();
  };
  const state = { checked: ticked === jobs.length, indeterminate: ticked > 0 && ticked < jobs.length };
  return h("label", h("input", { type: "checkbox", "aria-label": label, onchange, ...state }));
}

const columns = (jobs) => [
  { title: tick("Select all on this page", jobs), class: "tick", cell: (job) => tick(`Select job ${job.id}`, [job]) },
  { title: "Job", class: "id", cell: (job) => job.id },
  {
    title: "Name",
    class: "name",
    cell: (job) => [
      h("a.opener", { href: `#/jobs/${job.id}`, title: job.name }, h("bdi", job.name)),
      telling(job) && h("span.reason", { title: job.reason.cause }, prose(job.reason.cause)),
    ],
  },
  { title: "State", class: "state", cell: badge },
  { title: "Progress", class: "done from-medium", cell: (job) => progress(job.counts) },
  { title: "Owner", class: "word from-medium", cell: (job) => job.owner },
  { title: "Queue", class: "word from-wide", cell: (job) => job.queue },
  {
    title: "Created",
    class: "when from-wide",
    cell: ({ created_at }) => h("time", { datetime: created_at, title: exactly(created_at) }, ago(created_at)),
  },
  { title: "Run time", class: "amount from-wide", cell: runTime },
];

const bulkActions = (jobs) =>
  h(
    "div.bulk",
    { role: "group", "aria-label": "Selected jobs" },
    h("strong", `${counted(jobs.length, "job")} selected`),
    h("div.actions", ["hold", "release", "requeue", "cancel"].map((verb) => actionButton(verb, jobs, { onDone: () => selected.clear() }))),
  );

function pages({ value: { jobs, next, searching }, stale }) {
  const before = wholeOption("before");
  const { back, onward } = pageTrail(before);
  return pager(
    searching ? "Searching older jobs…" : `${counted(jobs.length, "job")}, newest first`,
    [before && !back.known ? "Newest" : "Newer", before ? here({ before: back.cursor, trail: back.trail }) : null],
    ["Older", next && !searching && !stale ? here({ before: next, trail: onward }) : null],
  );
}

function nothing(feed, options) {
  if (!feed.value) return pending(feed);
  if (feed.value.searching) return empty("search", "No match so far", `Searching the jobs before number ${feed.value.next}…`);
  const button = (href, ...label) => h("a.button", { href }, label);
  if (options.before)
    return empty("jobs", "No older jobs", "This is the end of the list.", button(here(FIRST_PAGE), "Go to the newest"));
  if (FILTERS.some((name) => options[name]))
    return empty("search", "No job matches", "Try a shorter name or fewer filters.", button("#/jobs", "Clear the filters"));
  return empty(
    "jobs",
    "No jobs yet",
    "Jobs appear here as they are submitted, from this page or with `qsub` or `job submit`.",
    button("#/new/sweep", icon("sweep"), "Run a sweep"),
    button("#/new/script", icon("script"), "Submit a script"),
  );
}
