// A dialog with fields. It stays open until its request is carried out, and shows any refusal.

import { h, render } from "../core/dom.js";
import { refreshAll } from "../core/feeds.js";
import { inputAtFault, labelled } from "./fields.js";
import { callout } from "./notices.js";

/**
 * A field is as for `labelled`, with its `value`, and `choices` if it is a menu. `rows` lists the
 * names in each row. `send(text)` does the work, where `text(name)` is what has been typed.
 */
export function formDialog({ title, intro, fields, rows, confirm, send }) {
  const dialog = document.getElementById("dialog");
  if (dialog.open) return;
  const values = Object.fromEntries(Object.entries(fields).map(([name, { value = "" }]) => [name, String(value)]));
  let [error, sending, open] = [null, false, true];

  const field = (name) => {
    const { choices } = fields[name];
    const menu = choices && { tag: "select", children: choices.map((value) => h("option", { value }, value)) };
    const oninput = ({ target }) => (values[name] = target.value);
    return labelled(`dialog-${name}`, fields[name], error?.input === name && error.message, { value: values[name], oninput, ...menu });
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (sending) return;
    [sending, error] = [true, null];
    draw();
    try {
      await send((name) => values[name].trim());
      dialog.close();
    } catch (refusal) {
      error = { input: inputAtFault(refusal, fields), message: refusal.message };
    }
    sending = false;
    draw();
    document.getElementById(`dialog-${error?.input}`)?.focus();
    refreshAll();
  };
  const draw = () =>
    open &&
    render(
      dialog,
      h(
        "form",
        { onsubmit },
        h("h2", { id: "dialog-title" }, title),
        intro,
        rows.map((names) => h("div.fields", names.map(field))),
        h("div", { role: "alert" }, error && !error.input && callout("failed", error.message)),
        h(
          "div.actions",
          h("button.button", { type: "button", "aria-disabled": sending, onclick: () => sending || dialog.close() }, "Close"),
          h("button.button.primary", { "aria-disabled": sending }, confirm),
        ),
      ),
    );

  render(dialog);
  draw();
  dialog.oncancel = (event) => void (sending && event.preventDefault());
  dialog.onclose = () => (open = dialog.open);
  dialog.showModal();
}
