// The nodes: a heat map, the one that is chosen, and why any is out.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { refreshAll, watchPath } from "../core/feeds.js";
import { counted, number, percent, size } from "../core/format.js";
import { adjust, here, route } from "../core/route.js";
import { caller } from "../core/session.js";
import { formDialog } from "../parts/form-dialog.js";
import { MEASURES, heatLegend, heatMap, isOut, nodeBadge, whyOut } from "../parts/heat-map.js";
import { iconButton } from "../parts/icons.js";
import { because, empty, facts, pending, prose } from "../parts/notices.js";
import { toast } from "../parts/overlays.js";
import { meter } from "../parts/summary.js";
import { searchBox, select, switcher } from "../parts/table.js";

const MOST_LINKS = 12;
const MOST_CAUSES = 20;
const GROUPS = {
  "": ["All", () => true],
  idle: ["Idle", (node) => node.state === "idle"],
  busy: ["In use", (node) => node.state === "busy" || node.state === "full"],
  out: ["Out", isOut],
};
const natural = new Intl.Collator("en", { numeric: true });

export function nodesPage() {
  const feed = watchPath("nodes", 3000);
  return { title: "Nodes", content: [h("h1", "Nodes"), feed.value ? overview(feed.value.nodes) : h("div.card", pending(feed))] };
}

function overview(nodes) {
  if (!nodes.length)
    return h("div.card", empty("nodes", "No nodes yet", "An operator adds hosts to `pbs_nodes` in the inventory and runs `site.yml`."));
  nodes.sort((a, b) => natural.compare(a.name, b.name));
  const { find = "", show, by, node: chosenName } = route().options;
  const group = Object.hasOwn(GROUPS, show) ? show : "";
  const measure = Object.hasOwn(MEASURES, by) ? by : "cores";
  const wanted = find.trim().toLowerCase();
  const found = nodes.filter((node) => [node.name, ...node.properties].some((word) => word.toLowerCase().includes(wanted)));
  const shown = found.filter(GROUPS[group][1]);
  const chosen = nodes.find((node) => node.name === chosenName);
  const groups = Object.entries(GROUPS).map(([name, [label, admits]]) => ({
    label: [label, h("span.count", number(found.filter(admits).length))],
    href: here({ show: name }),
    current: name === group,
  }));
  const measures = Object.entries(MEASURES).map(([name, { label }]) => [name, label]);
  return h(
    "div.nodes",
    h(
      "section.card",
      { "aria-label": "Heat map" },
      h(
        "div.toolbar",
        h("div.grow", searchBox("Name or property", { value: find, oninput: ({ target }) => adjust({ find: target.value }) })),
        switcher("State", groups),
        select("Shade by", measure, measures, (value) => adjust({ by: value })),
      ),
      shown.length
        ? [heatMap(shown, MEASURES[measure], chosen, (node) => adjust({ node: node.name })), heatLegend()]
        : empty("search", "No node matches", "Try another name, property or state.", h("a.button", { href: "#/nodes" }, "Show all nodes")),
    ),
    h("div.side", chosen ? oneNode(chosen) : totals(nodes), outOfService(nodes.filter(isOut))),
  );
}

function usage(nodes) {
  const sum = (field) => nodes.reduce((total, node) => total + node[field], 0);
  const row = (label, part, whole, shown = number) => [
    label,
    whole > 0 && h("span.usage", `${shown(part)} of ${shown(whole)}`, h("span.muted", percent(part, whole)), meter(part, whole)),
  ];
  return [
    row("Cores", sum("cores_busy"), sum("cores")),
    row("Memory", sum("memory_assigned_bytes"), sum("memory_bytes"), size),
    row("GPUs", sum("gpus_busy"), sum("gpus")),
  ];
}

function totals(nodes) {
  const working = nodes.filter((node) => !isOut(node));
  return h(
    "section.card.padded",
    { key: "totals" },
    h("h2", `${number(working.length)} of ${counted(nodes.length, "node")} in service`),
    facts(usage(working)),
    h("p.muted", "Choose a node to see its jobs."),
  );
}

function links(items, link) {
  const more = items.length - MOST_LINKS;
  return h("span.links", items.slice(0, MOST_LINKS).map(link), more > 0 && h("span.muted", `and ${number(more)} more`));
}

const oneNode = (node) =>
  h(
    "section.card",
    { key: "node", "aria-labelledby": "chosen-node" },
    h(
      "div.card-head",
      h("h2", { id: "chosen-node" }, node.name),
      nodeBadge(node),
      h("div.tools", iconButton("close", "Close", { href: here({ node: "" }), "data-escape": "" })),
    ),
    h(
      "div.body",
      isOut(node) && because(node.state === "down" ? "failed" : "held", whyOut(node)),
      facts([
        ...usage([node]),
        ["Load average", node.load_average?.toFixed(2)],
        ["Properties", node.properties.join(", ")],
        ["Note", node.note],
        ["Jobs", node.job_ids.length ? links(node.job_ids, (id) => h("a", { key: id, href: `#/jobs/${id}` }, id)) : "none"],
      ]),
      ["operator", "manager"].includes(caller()?.role) && nodeActions(node),
    ),
  );

function nodeActions({ name, state, note, job_ids }) {
  const path = `nodes/${encodeURIComponent(name)}`;
  const takeOffline = () =>
    formDialog({
      title: `Take ${name} offline`,
      intro: h("p", `It starts no more jobs.${job_ids.length ? ` The ${counted(job_ids.length, "job")} on it will run on.` : ""}`),
      fields: { note: { label: "Note", value: note, hint: "Why it is out. Every user can read this." } },
      rows: [["note"]],
      confirm: "Take it offline",
      send: (text) => post(`${path}/offline`, { note: text("note") }).then(() => toast(`${name} is offline`)),
    });
  const failed = (error) => toast(`${error.passing ? `It is not known whether ${name} is back` : `Could not bring ${name} back`}: ${error.message}`, "failed");
  const bringBack = () => post(`${path}/online`).then(() => toast(`${name} is no longer offline`), failed).then(refreshAll);
  const button = (label, suits, act) =>
    h("button.button", { type: "button", "aria-disabled": !suits, onclick: ({ detail: clicks }) => suits && clicks < 2 && act() }, label);
  return h("div.actions", button("Take offline…", state !== "offline", takeOffline), button("Bring back", state === "offline", bringBack));
}

function outOfService(nodes) {
  if (!nodes.length) return null;
  const causes = [...Map.groupBy(nodes, (node) => `${node.state} ${whyOut(node).cause}`)];
  causes.sort(([, a], [, b]) => b.length - a.length);
  const entry = ([key, alike]) =>
    h(
      "li",
      { key },
      h("p", nodeBadge(alike[0]), " ", links(alike, ({ name }) => h("a", { key: name, href: here({ node: name }) }, name))),
      h("p", prose(whyOut(alike[0]).cause)),
    );
  return h(
    "section.card.padded",
    { "aria-labelledby": "out-of-service" },
    h("h2", { id: "out-of-service" }, `${counted(nodes.length, "node")} out of service`),
    h("ul.causes", causes.slice(0, MOST_CAUSES).map(entry)),
    causes.length > MOST_CAUSES && h("a", { href: here({ show: "out" }) }, "Show them all on the map"),
  );
}
