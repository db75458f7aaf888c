// A form that submits a job. It keeps its draft until then, and shows a refusal at its field.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { draftOf, keepDraft } from "../core/drafts.js";
import { watchPath } from "../core/feeds.js";
import { route } from "../core/route.js";
import { focusOn, redraw } from "../core/screen.js";
import { caller, session } from "../core/session.js";
import { balanceText, watchAccounts } from "./balances.js";
import { inputAtFault, labelled, wholeNumber } from "./fields.js";
import { icon } from "./icons.js";
import { callout } from "./notices.js";
import { toast } from "./overlays.js";
import { switcher } from "./table.js";

const UNSURE = "It is not known whether the job was submitted";
const shownKind = () => route().section === "new" && (route().subject === "script" ? "script" : "sweep");

export class JobForm {
  #error = null; // { input, message }; without an input it is about the whole
  #sending = false;
  #unsure = false; // The draft was sent, and no answer came.
  #unfolded = false;
  #draftTaken = false;

  /** A field is `{ label, hint, initial, placeholder, isPath, sends, folded }`. */
  constructor(kind, fields) {
    Object.assign(this, { kind, fields });
    this.values = this.#initial();
  }

  #initial() {
    return Object.fromEntries(Object.entries(this.fields).map(([name, { initial = "" }]) => [name, initial]));
  }

  #changed() {
    const initial = this.#initial();
    return Object.keys(this.fields).filter((name) => this.values[name] !== initial[name]);
  }

  /** A view calls this before it reads any value. */
  takeDraft() {
    if (this.#draftTaken || session.user === null) return;
    this.#draftTaken = true;
    const draft = draftOf(session.user, this.kind);
    if (draft) this.fill(draft.values, draft.sent);
  }

  /** Starts afresh, with these values and no others. */
  fill(values = {}, unsure = false) {
    this.values = { ...this.#initial(), ...values };
    [this.#error, this.#unsure] = [null, unsure];
    this.#unfolded = this.#changed().some((name) => this.fields[name].folded);
    this.#keep();
  }

  set(name, value) {
    this.values[name] = value;
    this.#error = null;
    this.#keep();
  }

  #keep() {
    this.kept = keepDraft(session.user, this.kind, { values: this.values, sent: this.#unsure || this.#sending });
    redraw();
  }

  text(name) {
    const text = this.values[name].trim();
    // Windows puts quotes around a path that it copies.
    return this.fields[name].isPath ? text.replace(/^"(.*)"$/, "$1") : text;
  }

  /** An empty field is `fallback`, if there is one. */
  whole(name, fallback, least = 0, most = undefined) {
    return !this.text(name) && fallback !== undefined ? fallback : wholeNumber(name, this.text(name), least, most);
  }

  placed(error) {
    return { input: inputAtFault(error, this.fields), message: error.message };
  }

  refuse(error) {
    const { input } = (this.#error = this.placed(error));
    this.#unfolded ||= Boolean(this.fields[input]?.folded);
    if (shownKind() === this.kind) focusOn(input ? `#field-${input}` : "#refusal");
  }

  /** `doubt` is a refusal that is known before anything is sent. */
  field(name, { doubt, hint = this.fields[name].hint, ...props } = {}) {
    const error = [this.#error, doubt].find((each) => each?.input === name);
    const oninput = ({ target }) => this.set(name, target.value);
    return labelled(`field-${name}`, { ...this.fields[name], hint }, error?.message, { value: this.values[name], oninput, ...props });
  }

  workdirField(doubt) {
    return this.field("workdir", { doubt, class: "mono", placeholder: caller()?.home });
  }

  /** The name, the queue and the account, which a site that lists none has only as a label. */
  whereFields(nameProps) {
    const queues = watchPath("queues", 30_000).value?.queues ?? [];
    const accounts = watchAccounts();
    const charged = accounts.find((each) => (this.values.account ? each.name === this.values.account : each.default));
    const menu = (name, choices, hint) => {
      const known = !this.values[name] || choices.some(([value]) => value === this.values[name]);
      const all = [["", "Default"], ...choices, ...(known ? [] : [[this.values[name], this.values[name]]])];
      return this.field(name, { tag: "select", hint, children: all.map(([value, text]) => h("option", { key: `=${value}`, value }, text)) });
    };
    return h(
      "div.fields",
      this.field("name", nameProps),
      menu("queue", queues.map(({ name, enabled }) => [name, enabled ? name : `${name} (closed)`])),
      accounts.length ? menu("account", accounts.map(({ name }) => [name, name]), charged && balanceText(charged)) : this.field("account"),
    );
  }

  check(name) {
    const onchange = ({ target }) => this.set(name, target.checked);
    return h("label.check", h("input", { type: "checkbox", checked: Boolean(this.values[name]), onchange }), this.fields[name].label);
  }

  /** The fields that are rarely needed. While they are out of sight, it says which are set. */
  fold(title, ...fields) {
    const set = this.#changed().filter((name) => this.fields[name].folded).map((name) => this.fields[name].label);
    const ontoggle = ({ target }) => ((this.#unfolded = target.open), redraw());
    const summary = h("summary", title, !this.#unfolded && set.length > 0 && h("span.held.toned", ` · set: ${set.join(", ")}`));
    return h("details", { open: this.#unfolded, ontoggle }, summary, fields);
  }

  /** The page. `request()` gives the path and the body to post, or throws a Mistake. */
  page({ title, label, request, fields, aside }) {
    const onsubmit = (event) => {
      event.preventDefault();
      if (!this.#sending) this.#send(request);
    };
    const onkeydown = ({ key, ctrlKey, metaKey, currentTarget }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) currentTarget.requestSubmit();
    };
    const kinds = [["sweep", "Sweep"], ["script", "Script"]].map(([name, text]) => ({
      label: [icon(name), text],
      href: `#/new/${name}`,
      current: name === this.kind,
    }));
    const form = h(
      "form.card.padded.job-form",
      { key: this.kind, "aria-label": title, onsubmit, onkeydown },
      fields,
      h("div", { id: "refusal", role: "alert", tabindex: -1 }, this.#notice()),
      h(
        "div.actions",
        h("button.button.primary", { "aria-disabled": this.#sending }, this.#sending ? "Submitting…" : label),
        !this.#sending && this.#changed().length > 0 && h("button.button.quiet", { type: "button", onclick: () => this.fill() }, "Clear the form"),
        this.kept === false && h("span.muted", "The browser has no room to keep this draft."),
      ),
    );
    return { title, content: [h("h1", "New job"), switcher("Kind of job", kinds, "tabs"), h("div.columns.composer", form, aside)] };
  }

  #notice() {
    const general = this.#error && !this.#error.input && this.#error.message;
    if (!this.#unsure || this.#sending) return general && callout("failed", general);
    const look = h("p", "Look in ", h("a", { href: "#/jobs" }, "the list of jobs"), " before you submit it again.");
    return callout("warning", UNSURE, look, general && h("p.muted", general));
  }

  async #send(request) {
    [this.#sending, this.#error] = [true, null];
    this.#keep();
    try {
      const { job_id, warnings } = await post(...request());
      toast(`Submitted job ${job_id}`);
      if (warnings.length) toast(warnings.join("; "), "warning");
      this.fill();
      if (shownKind() === this.kind) location.hash = `#/jobs/${job_id}`;
    } catch (error) {
      this.#unsure ||= Boolean(error.passing);
      this.refuse(error);
      const outcome = error.passing ? UNSURE : `The ${this.kind} was not submitted`;
      if (shownKind() !== this.kind) toast(`${outcome}: ${error.message}`, error.passing ? "warning" : "failed");
    } finally {
      this.#sending = false;
      this.#keep();
    }
  }
}

/** Fields that both forms have. */
export const COMMON = {
  queue: { label: "Queue", sends: /^queue$/ },
  account: { label: "Account", sends: /^account$/ },
  workdir: {
    label: "Working directory",
    hint: "The job starts here, and its output files go here. The nodes must share it. Your home directory if empty.",
    isPath: true,
    sends: /workdir$/,
  },
  name: { label: "Job name", sends: /^name$/ },
};

export const HOLD = { label: "Hold it until I release it", initial: false };

export const folded = (fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, { ...field, folded: true }]));
