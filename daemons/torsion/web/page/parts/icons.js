// Line drawings on a grid of 16. Each state has a shape of its own, so none rests on colour.

import { h } from "../core/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  configuring: "M2.5 13.5l.7-3 7.6-7.6 2.3 2.3-7.6 7.6z",
  queued: `${RING}M8 4.75V8l2 1.5`,
  held: `${RING}M6.4 5.75v4.5M9.6 5.75v4.5`,
  waiting: "M2.25 3.5h11.5v10.25H2.25zM2.25 6.75h11.5M5.25 2v2.5M10.75 2v2.5",
  suspended: "M8 1.75A6.25 6.25 0 1 1 1.75 8M6.4 5.75v4.5M9.6 5.75v4.5",
  exiting: "M8 1.75A6.25 6.25 0 1 1 1.75 8M6.25 6.25h3.5v3.5h-3.5z",
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8M8 7a1 1 0 1 0 0 2a1 1 0 0 0 0-2z",
  finished: `${RING}M5.25 8.25l2 2 3.5-4.25`,
  failed: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  canceled: `${RING}M3.75 12.25l8.5-8.5`,
  info: `${RING}M8 7.5V11M8 5v.1`,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  jobs: "M5.5 4H14M5.5 8H14M5.5 12H14M2.25 4h.1M2.25 8h.1M2.25 12h.1",
  nodes: "M2.25 2.25h4.5v4.5h-4.5zM9.25 2.25h4.5v4.5h-4.5zM2.25 9.25h4.5v4.5h-4.5zM9.25 9.25h4.5v4.5h-4.5z",
  load: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  sweep: "M8 2.5v11M3.2 5.25l9.6 5.5M12.8 5.25l-9.6 5.5",
  script: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  plus: "M8 3v10M3 8h10",
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 0 0 0-9.5zM10.5 10.5L14 14",
  hold: "M5.5 3.5v9M10.5 3.5v9",
  start: "M4.5 3v10l8-5z",
  requeue: "M13.5 8A5.5 5.5 0 1 1 11.6 3.85L13.5 5.5M13.5 2.25V5.5h-3.25",
  close: "M4 4l8 8M12 4l-8 8",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  download: "M8 2.25v8M4.75 7L8 10.25 11.25 7M2.75 13.5h10.5",
  pipeline: "M1.75 6h4v4h-4zM10.25 1.75h4v4h-4zM10.25 10.25h4v4h-4zM5.75 8H8M10.25 3.75H8v8.5h2.25",
  light: "M8 5.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5zM8 1.25v1M8 13.75v1M1.25 8h1M13.75 8h1M3.2 3.2l.7.7M12.1 12.1l.7.7M3.2 12.8l.7-.7M12.1 3.9l.7-.7",
  dark: "M13.5 9.5A5.75 5.75 0 1 1 6.5 2.5a4.95 4.95 0 0 0 7 7z",
  keys: "M1.5 4h13v8.5h-13zM4.5 7h.1M8 7h.1M11.5 7h.1M5.5 9.75h5",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: PATHS[name] }));

/** A button, or with `href` a link, that shows only an icon. */
export const iconButton = (name, label, props) =>
  h(
    `${props.href ? "a" : "button"}.button.quiet.square`,
    { type: props.href ? null : "button", "aria-label": label, title: label, ...props },
    icon(name),
  );
