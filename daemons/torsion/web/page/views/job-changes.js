// The dialogs that change a job, and that rerun what failed with other resources.

import { get, post, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { refreshAll } from "../core/feeds.js";
import { some } from "../core/format.js";
import { RESOURCE_FIELDS, resourceTexts, resourcesIn, wholeNumber } from "../parts/fields.js";
import { formDialog } from "../parts/form-dialog.js";
import { icon } from "../parts/icons.js";
import { prose } from "../parts/notices.js";
import { toast } from "../parts/overlays.js";
import { hasEnded } from "../parts/status.js";

/** `open` fetches what its dialog needs, so the dialog never shows values that are out of date. */
function opener(symbol, label, open, { suits = true, primary = false } = {}) {
  const onclick = ({ detail: clicks }) => suits && clicks < 2 && open().catch((error) => toast(error.message, "failed"));
  return h("button.button", { key: label, type: "button", class: primary ? "primary" : "", "aria-disabled": !suits, onclick }, icon(symbol), label);
}

export const changeButton = (job) => opener("configuring", "Change…", () => change(job.id), { suits: !hasEnded(job) });
export const rerunButton = (job, label) => opener("requeue", label, () => rerun(job.id), { primary: true });
export const reviveButton = (job) => opener("requeue", `Revive job ${job.id}`, () => repair(job.id, {}).finally(refreshAll), { primary: true });

async function repair(id, resources) {
  const { revived, left } = await post(`jobs/${id}/rerun`, { resources });
  toast(`Job ${id} runs again${revived.length ? `, and so ${revived.length > 1 ? "do jobs" : "does job"} ${some(revived, 8)} after it` : ""}`);
  if (left.length) toast(`Not revived: ${left.map(({ job_id, message }) => `job ${job_id}: ${message}`).slice(0, 3).join("; ")}${left.length > 3 ? `; and ${left.length - 3} more` : ""}`, "warning");
}

function resourceFields(resources) {
  const texts = resourceTexts(resources);
  return Object.fromEntries(Object.entries(RESOURCE_FIELDS).map(([name, field]) => [name, { ...field, value: texts[name] }]));
}

/** Only what differs is sent, so that a queue's default stays one. An empty value unsets. */
function changedResources(job, text) {
  const texts = resourceTexts(job.resources);
  const { nodect, procct, ...before } = job.resources;
  if (Object.keys(texts).every((name) => text(name) === texts[name])) return {};
  const after = resourcesIn(text);
  const names = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
  return Object.fromEntries(names.map((name) => [name, after[name] ?? ""]));
}

async function change(id) {
  const [job, { queues }] = await Promise.all([get(`jobs/${id}`, { outlook: false }), get("queues")]);
  const fields = {
    name: { label: "Job name", value: job.name, sends: /^name$/ },
    priority: { label: "Priority", value: job.priority, sends: /^priority$/ },
    queue: { label: "Queue", value: job.queue, choices: [...new Set([job.queue, ...queues.map(({ name }) => name)])], sends: /^queue$/ },
    account: { label: "Account", value: job.account, sends: /^account$/ },
    ...resourceFields(job.resources),
  };
  const send = async (text) => {
    const asked = { name: text("name"), account: text("account"), priority: wholeNumber("priority", text("priority"), -1024, 1023) };
    const changes = Object.fromEntries(Object.entries(asked).filter(([name, value]) => value !== job[name]));
    const resources = changedResources(job, text);
    if (Object.keys(resources).length) changes.resources = resources;
    const alter = async () => Object.keys(changes).length && (await request("PATCH", `jobs/${id}`, { body: changes }), toast(`Changed job ${id}`));
    const move = async () => {
      await post(`jobs/${id}/move`, { queue: text("queue") });
      toast(`Moved job ${id} to ${(job.queue = text("queue"))}`);
    };
    if (text("queue") === job.queue) return alter();
    // A smaller request may be what the new queue needs, and a larger one may need the new queue.
    await alter().then(move, (error) => (error.kind === "exceeds_limits" ? move().then(alter) : Promise.reject(error)));
  };
  formDialog({
    title: `Change job ${id}`,
    intro: job.counts.running > 0 && h("p.muted", "While it runs, only its name, its priority and its time limit can change."),
    fields,
    rows: [["name", "priority"], ["queue", "account"], ["memory", "walltime"], ["resources"]],
    confirm: "Change the job",
    send,
  });
}

async function rerun(id) {
  const [job, { remedy, remedy_refusal }] = await Promise.all([get(`jobs/${id}`, { outlook: false }), get(`jobs/${id}/use`)]);
  const raised = Object.entries(remedy).map(([name, value]) => `\`${name}\` is raised${job.resources[name] ? ` from ${job.resources[name]}` : ""} to ${value}`);
  formDialog({
    title: `Rerun job ${id}`,
    intro: [
      h("p", "What failed runs again, and jobs that ended only because it failed come back. What succeeded is not repeated."),
      raised.length > 0 && h("p.lead", prose(`${raised.join(", and ")}, since it ran into that limit.`)),
      remedy_refusal && h("p.lead", "It ran into a limit that cannot be raised here: ", remedy_refusal),
    ],
    fields: resourceFields({ ...job.resources, ...remedy }),
    rows: [["memory", "walltime"], ["resources"]],
    confirm: "Rerun",
    send: (text) => repair(id, changedResources(job, text)),
  });
}
