// Keyboard shortcuts. Everything can be done without them, by Tab, the arrows and Enter.

import { h } from "../core/dom.js";
import { ask } from "./overlays.js";

const PLACES = { j: "#/jobs", n: "#/nodes", l: "#/load", s: "#/new/sweep" };
const HELP = [
  [["/"], "Search, or go to a number"],
  [["↑", "↓"], "Move through a list"],
  [["←", "→"], "Move between a row's tick and its name"],
  [["[", "]"], "Turn to the page before or after"],
  [["Enter"], "Open"],
  [["Esc"], "Close the output"],
  [["g", "j"], "Go to the jobs"],
  [["g", "n"], "Go to the nodes"],
  [["g", "l"], "Go to the load"],
  [["g", "s"], "Start a new sweep"],
  [["Ctrl", "Enter"], "Submit a form"],
  [["?"], "Show this list"],
];

export function showKeys() {
  const entries = HELP.map(([keys, effect]) =>
    h("div", h("dt", keys.map((key) => h("kbd", key))), h("dd", effect)),
  );
  ask({ title: "Keyboard shortcuts", body: h("dl.facts", entries), dismiss: "Close" });
}

export function listenToKeys() {
  let previous = "";
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.closest("dialog")) return;
    const typing = target.matches("textarea, select, input:not([type=checkbox])");
    const going = previous === "g";
    previous = typing ? "" : key;
    if (key === "ArrowDown" || key === "ArrowUp") {
      if (moveInList(target, key === "ArrowDown" ? 1 : -1)) event.preventDefault();
    } else if (typing) return;
    else if (key === "ArrowLeft" || key === "ArrowRight") target.closest("tbody tr")?.querySelector(key === "ArrowLeft" ? "input" : ".opener")?.focus();
    else if (key === "[" || key === "]") document.querySelector(`[aria-keyshortcuts="${key}"]`)?.click();
    else if (key === "Escape") document.querySelector("[data-escape]")?.click();
    else if (going && Object.hasOwn(PLACES, key)) location.hash = PLACES[key];
    else if (key === "?") showKeys();
    else if (key === "/" && document.querySelector("[data-search]")) {
      event.preventDefault();
      document.querySelector("[data-search]").select();
    }
  });
}

function moveInList(target, step) {
  const row = target.closest("tbody tr");
  let next;
  if (row) next = step > 0 ? row.nextElementSibling : row.previousElementSibling;
  else if (step > 0 && target.matches("body, main, [data-search]"))
    next = document.querySelector("tbody tr:has(.opener)");
  const control = next?.querySelector(target.type === "checkbox" ? "input" : ".opener");
  control?.focus();
  return Boolean(control);
}
