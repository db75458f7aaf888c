// The cluster in four figures.

import { h } from "../core/dom.js";
import { number, percent } from "../core/format.js";

export const meter = (part, whole) =>
  h("span.meter", h("span", { style: { width: percent(Math.min(part, whole), whole) } }));

/** `load` is the API's current load, once it is known. */
export function summary(load) {
  const out = load ? load.cores - load.cores_in_service : 0;
  const besides = [load?.held > 0 && `${number(load.held)} held`, load?.waiting > 0 && `${number(load.waiting)} for later`].filter(Boolean);
  const figure = (label, href, value, ...detail) =>
    h(
      "a.figure",
      { href },
      h("span.label", label),
      h("span.value", h("strong", load ? number(value) : "–"), load && detail),
    );
  return h(
    "div.card.figures",
    figure("Cores in use", "#/load", load?.cores_busy, load && [
      `of ${number(load.cores)}`, // an offline node's jobs go on, so more may be in use than in service
      meter(load.cores_busy, load.cores),
    ]),
    figure("Tasks running", "#/jobs?state=Running", load?.running, load?.suspended > 0 && `and ${number(load.suspended)} suspended`),
    figure("Tasks queued", "#/jobs?state=Queued", load?.queued, besides.length > 0 && `and ${besides.join(", ")}`),
    figure("Cores out of service", "#/nodes", out, out > 0 && h("span.held.toned", "see why")),
  );
}
