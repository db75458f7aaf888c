// How to sign in.

import { h } from "../core/dom.js";
import { watchPath } from "../core/feeds.js";
import { focusOn, redraw } from "../core/screen.js";
import { rememberAddress, session, signIn } from "../core/session.js";
import { labelled } from "../parts/fields.js";
import { iconButton } from "../parts/icons.js";
import { callout } from "../parts/notices.js";
import { copy } from "../parts/overlays.js";
import { brand } from "./frame.js";

const COMMAND = "torsion web login";

export function signedOut() {
  document.title = "Sign in · Torsion";
  const { password, proxy_user } = watchPath("sign-in", Infinity).value ?? {};
  if (session.signingIn) return h("main.door", h("p", { role: "status" }, "Signing in…"));
  rememberAddress();
  return h(
    "main.door",
    h("div.brand", brand()),
    h(
      "div.card",
      h("h1", "Sign in to the Job Manager"),
      !(password || proxy_user) && h("p.muted", "There is no password. Your account on the cluster vouches for you."),
      h("div", { role: "alert" }, session.trouble && callout("warning", session.trouble)),
      proxy_user && h("button.button.primary", { type: "button", onclick: () => signIn({ proxy: true }) }, `Continue as ${proxy_user}`),
      password && passwordForm(),
      (password || proxy_user) && h("h2.or", "Or with a link"),
      h(
        "ol",
        h(
          "li",
          "In a terminal on the cluster, run",
          h("div.command", h("code", COMMAND), iconButton("copy", "Copy the command", { onclick: () => copy(COMMAND) })),
        ),
        h(
          "li",
          h("label", { for: "link" }, "Open the link that it prints, or paste it here"),
          h(
            "form.inline",
            { onsubmit: useLink },
            h("input", { id: "link", name: "link", autocomplete: "off", spellcheck: "false", placeholder: "…/#login=…" }),
            h("button.button", { class: password || proxy_user ? "" : "primary" }, password ? "Use the link" : "Sign in"),
          ),
        ),
      ),
      h("p.muted", "A link works once, within five minutes."),
    ),
  );
}

let typedUser = ""; // It is kept after a wrong password.

function passwordForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn({ user: typedUser, password: event.target.elements.password.value }).then(() => focusOn("#password"));
  };
  const oninput = ({ target }) => (typedUser = target.value);
  return h(
    "form.password",
    { onsubmit },
    labelled("user", { label: "User name" }, null, { autocomplete: "username", required: true, value: typedUser, oninput }),
    labelled("password", { label: "Password" }, null, { type: "password", autocomplete: "current-password", required: true }),
    h("button.button.primary", "Sign in"),
  );
}

function useLink(event) {
  event.preventDefault();
  const secret = /#login=(\S+)/.exec(event.target.elements.link.value)?.[1];
  if (secret) return signIn({ link: secret });
  session.trouble = `paste the whole link from \`${COMMAND}\`, which has \`#login=\` in it`;
  redraw();
}
