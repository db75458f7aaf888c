// Tables whose rows open something, and the controls around them.

import { h } from "../core/dom.js";
import { icon } from "./icons.js";

/** A column is `{ title, class, cell(item) }`. A click on a row follows its `a.opener`. */
export function table(label, columns, items, { current, stale } = {}) {
  const row = (item) =>
    h(
      "tr",
      { key: item.id, "data-id": item.id, class: item.id === current ? "current" : "", onclick: open },
      columns.map((column) => h("td", { class: column.class }, column.cell(item))),
    );
  return h(
    "table",
    { "aria-label": label, "aria-busy": Boolean(stale), tabindex: -1, after: oneTabStop },
    h("thead", h("tr", columns.map((column) => h("th", { scope: "col", class: column.class }, column.title)))),
    h("tbody", items.map(row)),
  );
}

/** Tab stops at one row and then leaves the table. The arrow keys reach the other rows. */
function oneTabStop(table) {
  const stop = table.querySelector("tr.current") ?? table.querySelector("tbody tr");
  for (const control of table.querySelectorAll("tbody :is(a, input)")) control.tabIndex = stop.contains(control) ? 0 : -1;
}

function open({ target, currentTarget }) {
  if (target.closest("a, label, button") || !getSelection().isCollapsed) return;
  currentTarget.querySelector(".opener")?.click();
}

/**
 * `items` and, if an update would take away the row that has the focus, that row too,
 * as `reload` finds it now.
 */
export async function keepingFocused(items, previous = [], reload, order) {
  const id = document.activeElement?.closest("tbody tr")?.dataset.id;
  const hasFocus = (item) => String(item.id) === id;
  const focused = previous.find(hasFocus);
  if (!focused || items.some(hasFocus)) return items;
  return [...items, await reload(focused).catch(() => focused)].sort(order);
}

/** Choices are `{ label, href, current }`. */
export const switcher = (label, choices, look = "segments") =>
  h(
    "nav",
    { class: look, "aria-label": label },
    choices.map(({ label, href, current }) => h("a", { href, "aria-current": current ? "true" : null }, label)),
  );

/** A page is `[label, address]`, with no address if there is no such page. */
export function pager(summary, [backLabel, back], [onLabel, on]) {
  const turn = (href, key, ...label) =>
    h("button.button", { type: "button", "aria-keyshortcuts": key, "aria-disabled": !href, onclick: (event) => href && turnTo(href, event) }, label);
  return h(
    "div.pager",
    h("span", summary),
    (back || on) && h("div.actions", turn(back, "[", icon("left"), backLabel), turn(on, "]", onLabel, icon("right"))),
  );
}

function turnTo(href, { target, detail: clicks }) {
  location.hash = href;
  if (clicks) target.closest(".card").scrollIntoView();
}

export const searchBox = (label, props) =>
  h(
    "label.search",
    icon("search"),
    h("input", {
      type: "search",
      "aria-label": label,
      placeholder: label,
      autocomplete: "off",
      spellcheck: "false",
      "data-search": "",
      ...props,
    }),
  );

/** Choices are `[value, label]`. A value from the address that is not among them is added. */
export function select(label, value, choices, choose) {
  const all = choices.some(([each]) => each === value) ? choices : [...choices, [value, value]];
  return h(
    "select",
    { "aria-label": label, value, onchange: ({ target }) => choose(target.value) },
    all.map(([value, text]) => h("option", { key: `=${value}`, value }, text)),
  );
}
