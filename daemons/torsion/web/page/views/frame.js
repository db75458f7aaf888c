// What surrounds every page of someone who is signed in.

import { h } from "../core/dom.js";
import { outage } from "../core/feeds.js";
import { route } from "../core/route.js";
import { focusOn, redraw } from "../core/screen.js";
import { caller, signOut } from "../core/session.js";
import { otherTheme, switchTheme } from "../core/theme.js";
import { icon, iconButton } from "../parts/icons.js";
import { showKeys } from "../parts/keys.js";
import { callout, prose } from "../parts/notices.js";
import { toast } from "../parts/overlays.js";
import { switcher } from "../parts/table.js";

const SECTIONS = { jobs: "Jobs", nodes: "Nodes", load: "Load" };

export const brand = () => [h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), h("span", "Torsion")];

export function frame(pageName, { title, content }) {
  const me = caller();
  document.title = `${title} · Torsion`;
  const sections = Object.entries(SECTIONS).map(([name, label]) => ({
    label: [icon(name), label],
    href: `#/${name}`,
    current: route().section === name,
  }));
  return [
    h("button.button.skip", { onclick: () => focusOn("main") }, "Skip to the content"),
    h(
      "header.top",
      h(
        "div.row",
        h("a.brand", { href: "#/jobs", "aria-label": "Torsion" }, brand()),
        switcher("Sections", sections, "sections"),
        h("a.button.primary.new", { href: "#/new/sweep" }, icon("plus"), "New job"),
        me && h("span.who", { title: `Your role: ${me.role}` }, h("strong", me.user), `@${me.server}`),
        h(
          "div.tools",
          iconButton("keys", "Keyboard shortcuts", { class: "optional", onclick: showKeys }),
          iconButton(otherTheme(), `Switch to the ${otherTheme()} theme`, { onclick: () => (switchTheme(), redraw()) }),
          iconButton("leave", "Sign out", { onclick: leave }),
        ),
      ),
    ),
    h("div.alerts", { role: "alert" }, alert(me)),
    h("main", { key: pageName, "data-page": pageName, tabindex: -1 }, content),
  ];
}

const leave = () => signOut().catch((error) => toast(`You are still signed in: ${error.message}`, "failed"));

function alert(me) {
  const error = outage();
  if (error)
    return callout("warning", "Out of touch with the cluster, and trying again", h("p", prose(error.message), ". What is shown here may be out of date."));
  if (me && !me.scheduler_running)
    return callout("warning", "The scheduler is not running, so no job will start", h("p", prose("An operator can find the cause with `torsion doctor`.")));
  return null;
}
