// Load over time, and what each queue holds.

import { h } from "../core/dom.js";
import { watchPath } from "../core/feeds.js";
import { capital, number, pairs } from "../core/format.js";
import { address, here, route } from "../core/route.js";
import { balances } from "../parts/balances.js";
import { chart } from "../parts/chart.js";
import { pending } from "../parts/notices.js";
import { summary } from "../parts/summary.js";
import { switcher, table } from "../parts/table.js";

const PERIODS = { hour: 3600, day: 86400, week: 7 * 86400, month: 30 * 86400 };
const CORES = [
  { field: "cores_busy", label: "In use", look: "running area" },
  { field: "cores_in_service", label: "In service", look: "queued dashed" },
];
const WORK = [
  { field: "running", label: "Running", look: "running" },
  { field: "queued", label: "Queued", look: "held area dashed" },
  { field: "held", label: "Held", look: "queued dotted" },
];

export function loadPage() {
  const asked = route().options.period;
  const period = Object.hasOwn(PERIODS, asked) ? asked : "hour";
  const feed = watchPath("load", 5000, { period });
  const periods = Object.keys(PERIODS).map((name) => ({ label: capital(name), href: here({ period: name }), current: name === period }));
  const plot = (title, series) =>
    h("section.card", { "aria-busy": feed.stale }, feed.value ? chart(title, series, feed.value, PERIODS[period]) : pending(feed, 5));
  return {
    title: "Load",
    content: [
      h("div.heading", h("h1", "Load"), h("div.actions", switcher("Period", periods))),
      summary(feed.value?.current),
      balances(),
      plot("Cores", CORES),
      plot("Tasks", WORK),
      queues(),
    ],
  };
}

function queues() {
  const feed = watchPath("queues", 5000);
  const status = ({ enabled, started, routes }) =>
    [!enabled && "takes no jobs", !started && "starts no jobs", routes && "passes jobs on"].filter(Boolean).join(", ");
  const about = (queue) => [queue.default && "default", status(queue), pairs(queue.resources_max) && `at most ${pairs(queue.resources_max)}`];
  const count = (title, field) => ({ title, class: "amount", cell: (queue) => number(queue[field]) });
  const columns = [
    {
      title: "Queue",
      class: "name",
      cell: (queue) => [
        h("a.opener", { href: address("jobs", { queue: queue.name }) }, queue.name),
        h("span.reason", capital(about(queue).filter(Boolean).join(" · "))),
      ],
    },
    count("Running", "running"),
    count("Queued", "queued"),
    count("Held", "held"),
    { ...count("Waiting", "waiting"), class: "amount from-medium" },
    { ...count("Suspended", "suspended"), class: "amount from-medium" },
  ];
  const rows = feed.value?.queues.map((queue) => ({ ...queue, id: queue.name }));
  return h("section.card", rows ? table("Queues", columns, rows) : pending(feed, 2));
}
