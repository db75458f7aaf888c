// Passing messages, and the one dialog.

import { h, render } from "../core/dom.js";
import { icon, iconButton } from "./icons.js";
import { prose } from "./notices.js";

const TOAST_MS = 5000;
let toasts = [];
let toastCount = 0;

/** Good news fades; the rest stays until it is dismissed or something newer is said. */
export function toast(text, look = "finished") {
  const key = ++toastCount;
  const dismiss = () => showToasts(toasts.filter((each) => each.props.key !== key));
  const close = iconButton("close", "Dismiss", { onclick: dismiss });
  showToasts([...toasts.slice(-2), h("div.toast", { key, class: look }, icon(look), h("p", prose(text)), close)]);
  if (look === "finished") setTimeout(dismiss, TOAST_MS);
}

function showToasts(shown) {
  toasts = shown;
  const [strip, root] = [document.getElementById("toasts"), document.documentElement];
  const atEnd = scrollY > 0 && scrollY + innerHeight >= root.scrollHeight - 2;
  render(strip, toasts);
  // The strip is the bottom edge of the page, and whatever was there moves up.
  root.style.setProperty("--toasts", `${strip.offsetHeight}px`);
  if (atEnd) scrollTo(0, root.scrollHeight);
  const { top, bottom } = document.activeElement?.closest("button, a, input")?.getBoundingClientRect() ?? {};
  if (!strip.contains(document.activeElement) && top < innerHeight && bottom > innerHeight - strip.offsetHeight) scrollBy(0, strip.offsetHeight);
}

export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    toast("The browser does not let this page copy; select the text instead", "warning");
  }
}

/** Resolves to the dialog's fields if `confirm` was chosen, and to null otherwise. */
export function ask({ title, body, dismiss, confirm }) {
  const dialog = document.getElementById("dialog");
  if (dialog.open) return Promise.resolve(null);
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("confirmed");
  };
  render(dialog);
  render(
    dialog,
    h(
      "form",
      { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      body,
      h(
        "div.actions",
        h("button.button", { type: "button", autofocus: true, onclick: () => dialog.close() }, dismiss),
        confirm && h("button.button.danger", confirm),
      ),
    ),
  );
  dialog.returnValue = "";
  dialog.oncancel = null;
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? new FormData(dialog.firstChild) : null);
  });
}
