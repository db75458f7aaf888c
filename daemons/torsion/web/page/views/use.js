// What a run or a whole job used, against what it asked for.

import { h } from "../core/dom.js";
import { watchPath } from "../core/feeds.js";
import { counted, duration, number, percent, size } from "../core/format.js";
import { iconButton } from "../parts/icons.js";
import { empty, pending } from "../parts/notices.js";
import { copy } from "../parts/overlays.js";
import { hasEnded } from "../parts/status.js";
import { meter } from "../parts/summary.js";
import { table } from "../parts/table.js";

const NEARLY_ALL = 0.95;

const gauge = (label, figure, against, part, whole, isLimit = true) =>
  h(
    "li",
    { key: label, class: isLimit && whole && part >= NEARLY_ALL * whole ? "failed" : "" },
    h("span.muted", label),
    h("span", h("strong", figure), ` ${against}`),
    whole > 0 && meter(part, whole),
  );

const limited = (label, used, limit, shown) => gauge(label, shown(used), limit ? `of ${shown(limit)}` : limit === 0 ? "with no limit" : "", used, limit);
const cpu = (share, cores) => gauge("CPU", percent(share, 1), `of ${cores ? counted(cores, "core") : "its cores"}`, share, 1, false);

export function useOfRun({ usage, cores, walltime_limit, memory_limit_bytes }) {
  if (!usage) return null;
  const { wall_seconds, cpu_seconds, peak_memory_bytes } = usage;
  // A node reports a run's use only every few seconds.
  const measured = peak_memory_bytes > 0;
  return h(
    "ul.gauges",
    { "aria-label": "Use against the request" },
    limited("Run time", wall_seconds, walltime_limit, duration),
    measured && limited("Peak memory", peak_memory_bytes, memory_limit_bytes, size),
    measured && wall_seconds >= 1 && cores > 0 && cpu(cpu_seconds / wall_seconds / cores, cores),
  );
}

export function useOfJob(job) {
  const feed = watchPath(`jobs/${job.id}/use`, hasEnded(job) ? Infinity : 10_000, {}, job.ended_at);
  if (!feed.value) return h("div.card", pending(feed));
  const { measured, asked, suggested_options: options } = feed.value;
  if (!measured) return h("div.card", empty("load", "Nothing is measured yet", "This shows what the job used against its request, once a run of it has ended."));
  const many = measured.runs > 1;
  return h(
    "div.columns",
    h(
      "section.card.padded",
      { "aria-label": "Use" },
      h("h2", "Use against the request"),
      h(
        "ul.gauges",
        limited(many ? "Longest run" : "Run time", measured.wall_seconds.most, asked?.walltime_limit, duration),
        limited(many ? "Most memory" : "Peak memory", measured.peak_memory_bytes.most, asked?.memory_limit_bytes, size),
        measured.cpu_efficiency !== null && cpu(measured.cpu_efficiency, asked?.cores),
        measured.gpu_seconds > 0 && gauge("GPUs", number(measured.gpu_seconds / 3600), "GPU-hours held"),
        measured.gpu_efficiency !== null && gauge("GPUs busy", percent(measured.gpu_efficiency, 1), "of that time", measured.gpu_efficiency, 1, false),
        measured.peak_gpu_memory_bytes > 0 && gauge("GPU memory", size(measured.peak_gpu_memory_bytes), "at most"),
      ),
      measured.enough_cores > 0 && h("p", `${counted(measured.enough_cores, "core")} would do.`),
      options && h("p.advice", "Next time, ask for", h("code", options), iconButton("copy", "Copy the request", { onclick: () => copy(options) })),
    ),
    many && spread(measured),
  );
}

function spread(measured) {
  const rows = [
    ["Run time", measured.wall_seconds, duration],
    ["Peak memory", measured.peak_memory_bytes, size],
    ["CPU time", measured.cpu_seconds, duration],
    ["Wait", measured.wait_seconds, duration],
  ].map(([id, figures, shown]) => ({ id, figures, shown }));
  const column = (title, name) => ({ title, class: "amount", cell: ({ figures, shown }) => shown(figures[name]) });
  const columns = [
    { title: `Of ${counted(measured.runs, "run")}`, cell: ({ id }) => id },
    column("Least", "least"),
    column("Median", "median"),
    column("90%", "p90"),
    column("Most", "most"),
  ];
  return h("section.card.spread-table", table("Spread", columns, rows));
}
