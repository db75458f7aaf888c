// Redraws the whole page from its state, and looks after the focus.

import { render } from "./dom.js";
import { restoreScroll } from "./scrolling.js";

let describe = () => null;
let scheduled = false;
let wantedFocus = null;

export function show(description) {
  describe = description;
  addEventListener("resize", redraw);
  redraw();
}

export function redraw() {
  if (scheduled) return;
  scheduled = true;
  queueMicrotask(draw);
}

/** Only in answer to something that the user did. */
export function focusOn(selector, options) {
  wantedFocus = { selector, options };
  redraw();
}

function draw() {
  scheduled = false;
  const focused = document.activeElement;
  const refuges = [...document.querySelectorAll("[tabindex='-1']:not(a, input)")].filter((each) =>
    each.contains(focused),
  );
  render(document.getElementById("app"), describe());
  if (focused && !focused.isConnected)
    refuges.findLast((each) => each.isConnected)?.focus({ preventScroll: true });
  if (wantedFocus) document.querySelector(wantedFocus.selector)?.focus(wantedFocus.options);
  wantedFocus = null;
  restoreScroll();
}
