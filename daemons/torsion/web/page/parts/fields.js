// A labelled field, and the reading of what is typed into one.

import { h } from "../core/dom.js";
import { icon } from "./icons.js";
import { prose } from "./notices.js";

/** What the page can tell is wrong without asking the server. `input` is the field's name. */
export class Mistake extends Error {
  constructor(input, message) {
    super(message);
    this.input = input;
  }
}

/**
 * The field at which to show an error. The API names the part of the request that it refused,
 * and a field's `sends` is a pattern for the parts that it fills. The first field that fits wins.
 */
export const inputAtFault = (error, fields) =>
  error.input ?? (error.field && Object.keys(fields).find((name) => fields[name].sends?.test(error.field)));

export function labelled(id, { label, hint, placeholder }, error, { tag = "input", children, ...props }) {
  const control = {
    id,
    placeholder,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    "aria-invalid": Boolean(error),
    "aria-describedby": `${id}-about`,
  };
  return h(
    "div.field",
    h("label", { for: id }, label),
    h(tag, { ...control, ...props }, children),
    h("p", { id: `${id}-about`, class: error ? "error" : "hint", "aria-live": "polite" }, error ? [icon("warning"), h("span", prose(error))] : hint && prose(hint)),
  );
}

export function wholeNumber(input, text, least, most = 999_999_999) {
  const value = /^-?(\d+|\d{1,3}(,\d{3})+)$/.test(text) ? Number(text.replaceAll(",", "")) : NaN;
  if (!(value >= least)) throw new Mistake(input, `give a whole number, ${least} or more`);
  if (value > most) throw new Mistake(input, `give at most ${most.toLocaleString("en")}`);
  return value;
}

/** A bare number would be seconds, which nobody means. */
export function clockTime(input, text) {
  if (text && !/^(\d+:){2,3}\d+$/.test(text)) throw new Mistake(input, "give hours, minutes and seconds, such as `01:30:00`");
  return text;
}

export const secondsIn = (text = "") =>
  text.split(":").reverse().reduce((sum, part, index) => sum + Number(part) * [1, 60, 3600, 86400][index], 0);

export const asClockTime = (seconds) =>
  seconds ? `${String(Math.floor(seconds / 3600)).padStart(2, "0")}:${new Date(seconds * 1000).toISOString().slice(14, 19)}` : "";

export const RESOURCE_FIELDS = {
  memory: { label: "Memory", placeholder: "4gb", sends: /resources\.mem$/ },
  walltime: { label: "Time limit", placeholder: "HH:MM:SS", sends: /resources\.walltime$/ },
  resources: { label: "Other resources", placeholder: "nodes=2:ppn=4", hint: "As for `qsub -l`.", sends: /resources\b/ },
};

/** What those three fields ask for. `text(name)` is what is typed into one. */
export function resourcesIn(text) {
  const [mem, walltime] = [text("memory").replaceAll(" ", ""), clockTime("walltime", text("walltime"))];
  if (mem && !/^[\d.]+[a-z]+$/i.test(mem)) throw new Mistake("memory", "give a size with its unit, such as `500mb` or `4gb`");
  const asked = { ...(mem && { mem }), ...(walltime && { walltime }) };
  // A comma that no name follows is part of a value.
  for (const item of text("resources").split(/\s*,\s*(?=[\w.-]+\s*=|$)/).filter(Boolean)) {
    const [, name, value] = /^([\w.-]+)\s*(?:=\s*(.+))?$/.exec(item) ?? [];
    if (!value) throw new Mistake("resources", `'${item.slice(0, 40)}' is not NAME=value`);
    if (Object.hasOwn(RESOURCE_NAMES, name.toLowerCase())) throw new Mistake("resources", `give ${name} in the field “${RESOURCE_NAMES[name.toLowerCase()]}”`);
    if (Object.hasOwn(asked, name)) throw new Mistake("resources", `${name} is given twice`);
    asked[name] = value;
  }
  return asked;
}

const RESOURCE_NAMES = { mem: "Memory", walltime: "Time limit" };

/** The texts of those three fields for a job's resources. The server works out the counts. */
export function resourceTexts({ mem = "", walltime = "", nodect, procct, ...others }) {
  return { memory: mem, walltime, resources: Object.entries(others).map((pair) => pair.join("=")).join(",") };
}
