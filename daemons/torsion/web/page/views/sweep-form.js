// One command line, run once for each number of a range.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { watch } from "../core/feeds.js";
import { counted, number } from "../core/format.js";
import { adjust, route } from "../core/route.js";
import { Mistake, RESOURCE_FIELDS, asClockTime, clockTime, resourceTexts, resourcesIn, secondsIn } from "../parts/fields.js";
import { COMMON, HOLD, JobForm, folded } from "../parts/form.js";
import { callout, empty, pending } from "../parts/notices.js";
import { toast } from "../parts/overlays.js";

const TYPING_MS = 150;
const STARRED = ["command", "workdir", "stdin", "stdout", "stderr"];

const form = new JobForm("sweep", {
  command: {
    label: "Command line",
    placeholder: "asian_options 1.0*",
    hint: "Each `*` becomes the number. `***` pads it to three digits, and `^*` is a plain star.",
    sends: /command$/,
  },
  start: { label: "From", initial: "0", sends: /sweep\.start$/ },
  end: { label: "To", initial: "9", sends: /sweep(\.end)?$/ },
  step: { label: "Step", initial: "1", sends: /sweep\.step$/ },
  ...COMMON,
  name: { ...COMMON.name, placeholder: "The program's name" },
  ...folded({
    cores: { label: "Cores for each", placeholder: "1", sends: /\.cores$/ },
    memory: { ...RESOURCE_FIELDS.memory, label: "Memory for each" },
    walltime: { ...RESOURCE_FIELDS.walltime, label: "Time limit for each" },
    resources: { ...RESOURCE_FIELDS.resources, label: "Other resources for each", placeholder: "gpus=1" },
    most: { label: "Cores in all, at most", placeholder: "No cap", sends: /^max_cores$/ },
    runtime: { label: "Time limit in all", placeholder: "HH:MM:SS", sends: /^runtime$/ },
    priority: { label: "Priority", placeholder: "0", sends: /^priority$/ },
    codes: { label: "Valid exit codes", placeholder: "0", hint: "Such as `0,2..5`", sends: /valid_exit_codes$/ },
    project: { label: "Project", sends: /^project$/ },
    stdin: { label: "Input file", isPath: true, sends: /stdin$/ },
    stdout: { label: "Output file", placeholder: "result-*.txt", hint: "Without a file, the last 4 KB are kept.", isPath: true, sends: /stdout$/ },
    stderr: { label: "Error file", hint: "With no file for either, errors are kept among the output.", isPath: true, sends: /stderr$/ },
    variables: { label: "Variables", placeholder: "NAME=value", hint: 'One on each line. In double quotes, `\\n` is a new line.', sends: /environment/ },
    exclusive: { label: "Give each subtask a node to itself", initial: false },
    failFast: { label: "Stop the job when a subtask fails", initial: false },
    hold: HOLD,
  }),
});

export function sweepForm() {
  form.takeDraft();
  copyFrom(route().options.like);
  const { feed, doubt } = watchPreview();
  const field = (name, props) => form.field(name, { doubt, ...props });
  const count = (name) => field(name, { inputmode: "numeric" });
  const total = !doubt && feed?.value?.total;
  return form.page({
    title: "New sweep",
    label: total ? `Submit ${counted(total, "subtask")}` : "Submit",
    request,
    fields: [
      field("command", { class: "mono", "data-first": "" }),
      h("div.fields", count("start"), count("end"), count("step")),
      form.workdirField(doubt),
      form.whereFields(),
      form.fold(
        "Resources, files and more",
        h("div.fields", count("cores"), field("memory"), field("walltime")),
        field("resources", { class: "mono" }),
        h("div.fields", count("most"), field("runtime"), field("priority")),
        h("div.fields", field("codes"), field("project")),
        field("stdout", { class: "mono" }),
        h("div.fields", field("stdin", { class: "mono" }), field("stderr", { class: "mono" })),
        field("variables", { tag: "textarea", class: "mono", rows: 2 }),
        ["exclusive", "failFast", "hold"].map((name) => form.check(name)),
      ),
    ],
    aside: h(
      "section.card.preview",
      { "aria-label": "Preview" },
      h("div.card-head", h("h2.grow", "What will run"), h("span.muted", { role: "status" }, total && counted(total, "subtask"))),
      preview(feed, doubt),
    ),
  });
}

const range = () => ({ start: form.whole("start"), end: form.whole("end"), step: form.whole("step", 1, 1) });
const texts = () => Object.fromEntries(STARRED.map((name) => [name, form.text(name)]));

function variables() {
  const lines = form.values.variables.split("\n").map((line) => line.trim()).filter(Boolean);
  const pair = (line) => {
    const match = /^([^\s=]+)\s*=\s*(.*)$/s.exec(line);
    if (!match) throw new Mistake("variables", `'${line.slice(0, 40)}' is not NAME=value`);
    const [, name, value] = match;
    try {
      return [name, /^".*"$/.test(value) ? JSON.parse(value) : value];
    } catch {
      throw new Mistake("variables", `between the quotes of ${name}, write a backslash as \\\\ and a quote as \\"`);
    }
  };
  return Object.fromEntries(lines.map(pair));
}

/** A value that a line would not keep as it is goes in quotes. */
const variableLine = ([name, value]) => `${name}=${/^[\s"]|\s$|[\n\r]/.test(value) ? JSON.stringify(value) : value}`;

function request() {
  if (!form.text("command")) throw new Mistake("command", "give the command line to run");
  const { workdir, ...rest } = texts();
  // Only a task's directory has its stars expanded, and a relative one starts from the home directory.
  const starred = workdir.includes("*");
  const task = { ...rest, workdir: starred ? workdir.replace(/^~\/+/, "") : "", sweep: range(), cores: form.whole("cores", 0, 1), environment: variables() };
  const job = {
    name: form.text("name"),
    queue: form.values.queue,
    project: form.text("project"),
    workdir: starred ? "" : workdir,
    max_cores: form.whole("most", 0),
    account: form.text("account"),
    priority: form.whole("priority", 0, -1024, 1023),
    runtime: secondsIn(clockTime("runtime", form.text("runtime"))),
    resources: resourcesIn((name) => form.text(name)),
    exclusive: form.values.exclusive,
    fail_on_task_failure: form.values.failFast,
    valid_exit_codes: form.text("codes"),
    hold: form.values.hold,
  };
  return ["jobs", { ...job, tasks: [task], submit: true, check_workdir: true }];
}

/** The server expands the stars, so the preview is what would run. */
function watchPreview() {
  let task;
  try {
    task = { ...texts(), sweep: range() };
  } catch (mistake) {
    return { doubt: form.placed(mistake) };
  }
  if (!task.command) return {};
  const feed = watch("preview", task, Infinity, async (signal) => {
    await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    return { task, ...(await post("previews", task, signal)) };
  });
  return { feed, doubt: feed.error && !feed.error.passing && form.placed(feed.error) };
}

function preview(feed, doubt) {
  if (doubt?.input) return empty("warning", "Nothing to show", `Correct the field “${form.fields[doubt.input].label}” first.`);
  if (!feed) return empty("sweep", "One line, many runs", "Type a command line with a `*` in it to see each run here.");
  if (!feed.value) return pending(feed);
  const { task, total, subtasks } = feed.value;
  const varies = (name) => /(?<!\^)\*/.test(task[name]);
  const line = (each, index) => {
    const skipped = each.subtask_id - (subtasks[index - 1]?.subtask_id ?? 0) - 1;
    const part = (name, before) => task[name] && [before && h("span.muted", before), marked(task[name], each[name], each.value)];
    return [
      skipped > 0 && h("li.gap", h("span.number", "⋮"), `${number(skipped)} more`),
      h(
        "li",
        h("span.number", number(each.subtask_id)),
        h("code", part("command"), part("stdin", " < "), part("stdout", " > "), part("stderr", " 2> "), varies("workdir") && part("workdir", " in ")),
      ),
    ];
  };
  const shared = ["stdout", "stderr"].find((name) => task[name] && task[name] !== "/dev/null" && !varies(name) && !varies("workdir"));
  return [
    h("ol.expansions", { "aria-label": "Command lines" }, subtasks.map(line)),
    total > 1 && !STARRED.some(varies) && callout("info", "Every subtask runs the same line", h("p", "Put a * where the number should go.")),
    total > 1 && shared && callout("warning", `Every subtask overwrites ${task[shared]}`, h("p", "Put a * in the file's name.")),
  ];
}

/** `expanded`, with what the stars of `template` became picked out. */
function marked(template, expanded, value) {
  let position = 0;
  return template.split(/(\^\*|\*+)/).map((part) => {
    const stars = part.startsWith("*");
    const length = stars ? Math.max(part.length, String(value).length) : part === "^*" ? 1 : part.length;
    const text = expanded.slice(position, (position += length));
    return stars ? h("mark", text) : text;
  });
}

/** Fills the form from a sweep that exists, such as `33.1`. */
async function copyFrom(id = "") {
  const [, jobId, taskId] = /^(\d+)\.(\d+)$/.exec(id) ?? [];
  if (!jobId) return;
  adjust({ like: "" });
  form.fill(); // Nothing else can be submitted in its place meanwhile.
  try {
    const path = `jobs/${jobId}`;
    const [job, task, { environment }] = await Promise.all([get(path, { outlook: false }), get(`${path}/tasks/${taskId}`), get(`${path}/environment`)]);
    form.fill(valuesOf(job, task, environment));
    if (task.depends_on.length) toast(`The new job will not wait for ${task.depends_on.join(", ")}, as task ${id} did`, "warning");
  } catch (error) {
    toast(`Could not copy task ${id}: ${error.message}`, "failed");
  }
}

function valuesOf(job, task, environment) {
  const isWidth = (name) => ["nodes", "select", "procs", "mppwidth", "size"].includes(name);
  const asked = Object.entries(job.resources).filter(([name]) => !job.defaulted.includes(name));
  const { ncpus, ...resources } = { ...Object.fromEntries(asked), ...task.resources };
  const variables = Object.entries({ ...environment, ...task.environment }).filter(([name, value]) => value || !(name in task.environment));
  const texts = {
    ...Object.fromEntries(STARRED.map((name) => [name, task[name]])),
    ...task.sweep,
    ...resourceTexts(resources),
    workdir: task.workdir || job.workdir,
    name: job.name,
    queue: job.queue,
    account: job.account,
    project: job.project,
    priority: job.priority || "",
    cores: task.cores > 1 && !Object.keys(resources).some(isWidth) ? task.cores : "",
    most: job.max_cores || "",
    walltime: task.runtime === job.runtime ? (resources.walltime ?? "") : asClockTime(task.runtime),
    runtime: asClockTime(job.runtime),
    codes: task.valid_exit_codes || job.valid_exit_codes,
    variables: variables.map(variableLine).join("\n"),
  };
  const values = Object.fromEntries(Object.entries(texts).map(([name, value]) => [name, String(value)]));
  return { ...values, exclusive: job.exclusive, failFast: job.fail_on_task_failure };
}
