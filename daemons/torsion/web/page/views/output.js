// A run's stdout and stderr, each in its own pane, with paging, search and download for files.

import { download, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { watch } from "../core/feeds.js";
import { capital, counted, number, percent, size } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { printed } from "../core/terminal.js";
import { iconButton } from "../parts/icons.js";
import { prose } from "../parts/notices.js";
import { copy, toast } from "../parts/overlays.js";
import { hasEnded, isScript } from "../parts/status.js";
import { searchBox } from "../parts/table.js";

const PIECE_BYTES = 65_536;
const MOST_CHARACTERS = 250_000; // of live output
const MOST_MATCHES = 500;
const LIVE_MS = 1500;
const RETRY_MS = 15_000;
const scrolledUp = new WeakSet();

/** `at` is the offset that is shown, or null for the end. `listing` shows the matches of `find`. */
const freshPane = () => ({ at: null, typed: "", find: "", listing: false });
let panes = { run: null };

export function outputOf(job, run) {
  const key = `${run.id} ${run.attempt}`;
  if (panes.run !== key) panes = { run: key, stdout: freshPane(), stderr: freshPane() };
  const joined = run.stdout === run.stderr;
  const prompt = run.command && !isScript(job) && h("p.prompt", h("code", run.command));
  return h(
    "div.outputs",
    pane(run, "stdout", "Output", joined ? "stdout and stderr" : "stdout", prompt),
    !joined && pane(run, "stderr", "Errors", "stderr"),
  );
}

/** While it runs, only what is new is fetched. */
async function read(path, stream, at, previous, signal) {
  const piece = (offset) => get(path, { stream, offset }, signal);
  let output;
  if (at !== null || previous?.source !== "live") output = await piece(at);
  else {
    output = await piece(previous.next_offset);
    const follows = output.source === "live" && output.offset === previous.next_offset;
    // If it has ended, or prints faster than it is read, go to the end.
    if (!follows || output.next_offset - output.offset > PIECE_BYTES - 4 || previous.text.length > MOST_CHARACTERS) output = await piece(null);
    else output = { ...output, offset: previous.offset, text: previous.text + output.text };
  }
  return { ...output, shown: printed(output.text) };
}

function pane(run, stream, title, streamNames, prompt) {
  const state = panes[stream];
  const path = `jobs/${run.job_id}/tasks/${run.task_id}/subtasks/${run.subtask_id}/output`;
  // A node that does not answer is no outage of the cluster, and what was read stays in sight.
  const load = (signal, previous) =>
    read(path, stream, state.at, previous, signal).catch((error) => ({ ...previous, source: "none", note: error.message }));
  const every = (output) => (!hasEnded(run) ? LIVE_MS : output?.source === "none" && output.note && run.attempt ? RETRY_MS : Infinity);
  const feed = watch(`output ${panes.run} ${stream}`, [state.at, run.status], every, load);
  const output = feed.value;
  const isFile = output?.has_file && output.source !== "none" && Boolean(output.text || output.offset);
  const change = (changes) => (Object.assign(state, changes), redraw());
  const save = () => download(`${path}/file?stream=${stream}`, (output.path || run[stream]).split(/[/:]/).at(-1)).catch((error) => toast(`Could not download it: ${error.message}`, "failed"));
  const onsubmit = (event) => (event.preventDefault(), change({ find: state.typed, listing: Boolean(state.typed) }));
  const oninput = ({ target: { value } }) => change(value ? { typed: value } : { typed: "", find: "", listing: false });
  return h(
    "div.stream",
    { key: stream },
    h(
      "div.terminal",
      h(
        "div.terminal-head",
        h("h3", output?.source === "live" && h("span.live", "Live"), streamNames, output?.size > 0 && h("span", size(output.size))),
        isFile && h("form", { onsubmit }, searchBox(`Search ${stream}`, { "data-search": null, maxlength: 200, value: state.typed, oninput })),
        output?.text && iconButton("copy", `Copy what is shown of ${stream}`, { onclick: () => copy(output.shown) }),
        isFile && iconButton("download", `Download ${stream}`, { onclick: save }),
      ),
      prompt,
      state.listing ? matches(path, stream, state, change) : [text(feed, title, state), isFile && paging(output, state, change)],
    ),
    output?.note && output.source !== "live" && (output.text || output.source !== "none") && h("p.note", prose(output.note)),
  );
}

function text({ value: output, stale }, title, { at, find }) {
  const onscroll = ({ target }) => {
    const atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
    scrolledUp[atEnd ? "delete" : "add"](target);
  };
  const after = (element) => at !== null || scrolledUp.has(element) || (element.scrollTop = element.scrollHeight);
  const silence = output?.source === "live" ? "Nothing printed yet." : output?.source === "none" && output.note ? capital(output.note) : "It printed nothing.";
  return h(
    "pre",
    { key: `at ${at}`, role: "region", "aria-label": title, "aria-busy": stale, tabindex: 0, onscroll, after },
    output?.text ? marked(output.shown, find) : h("span.silence", output ? silence : "Loading…"),
  );
}

function marked(text, find) {
  if (!find) return text;
  const pattern = new RegExp(`(${find.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  return text.split(pattern).map((part, index) => (index % 2 ? h("mark", part) : part));
}

function paging({ offset, next_offset, size: whole }, { at }, change) {
  if (!offset && at === null) return null;
  const turn = (label, to, possible) => h("button.button.quiet", { type: "button", "aria-disabled": !possible, onclick: () => possible && change({ at: to }) }, label);
  const atEnd = at === null || next_offset === null;
  return h(
    "div.terminal-foot",
    h("span", at === null ? `The end, after ${size(offset)}` : offset ? `From ${size(offset)}${whole ? ` (${percent(offset, whole)})` : ""}` : "The start"),
    turn("Start", 0, offset > 0),
    turn("Earlier", Math.max(offset - PIECE_BYTES, 0), offset > 0),
    turn("Later", next_offset, !atEnd),
    turn("End", null, at !== null),
  );
}

function matches(path, stream, { find }, change) {
  const load = async (signal, _, publish) => {
    let found = { matches: [], next: "0.1" };
    while (found.next && found.matches.length < MOST_MATCHES) {
      const page = await get(`${path}/matches`, { stream, text: find, cursor: found.next }, signal);
      publish({ ...(found = { ...page, matches: [...found.matches, ...page.matches] }), searching: true });
    }
    return found;
  };
  const { value, error } = watch(`matches ${panes.run} ${stream} ${find}`, null, Infinity, load);
  const line = ({ line, offset, text }) =>
    h("li", h("button", { type: "button", onclick: () => change({ at: offset, listing: false }) }, h("span.muted", number(line)), h("span", marked(printed(text), find))));
  const tally = value && (value.next && !value.searching ? `The first ${counted(value.matches.length, "line")}` : counted(value.matches.length, "line"));
  const progress = !value ? "Searching…" : value.searching ? `${tally} so far, in ${percent(value.searched_bytes, value.size)}` : `${tally} with “${find}”`;
  return [
    h("ol.matches", { "aria-label": `Matches in ${stream}` }, value?.matches.map(line)),
    h(
      "div.terminal-foot",
      h("span", { role: "status" }, error ? capital(error.message) : progress),
      h("button.button.quiet", { type: "button", onclick: () => change({ listing: false }) }, "Back to the text"),
    ),
  ];
}
