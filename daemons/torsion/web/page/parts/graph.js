// Boxes in columns, from what comes first to what comes last, with a line for each dependency.

import { h } from "../core/dom.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [220, 76, 84, 14];

/** Each node's column is one more than the last of its parents'. */
function columnsOf(nodes, parents) {
  const depth = new Map();
  const depthOf = (id) => {
    if (!depth.has(id)) {
      depth.set(id, 0); // so that a circle ends
      depth.set(id, Math.max(-1, ...parents.get(id).map(depthOf)) + 1);
    }
    return depth.get(id);
  };
  const columns = [];
  for (const node of nodes) (columns[depthOf(node.id)] ??= []).push(node);
  return columns.filter(Boolean);
}

/** A node stands level with its parents, or as near below as there is room. */
function placesOf(columns, parents) {
  const places = new Map();
  columns.forEach((column, index) => {
    const level = ({ id }) => Math.min(Infinity, ...parents.get(id).map((parent) => places.get(parent)?.y ?? 0));
    const wishes = column.map((node) => [node, index ? level(node) : 0]).sort(([, a], [, b]) => a - b);
    let free = 0;
    for (const [{ id }, wish] of wishes) {
      const y = Math.max(free, Number.isFinite(wish) ? wish : 0);
      places.set(id, { x: index * (WIDTH + GAP_X), y });
      free = y + HEIGHT + GAP_Y;
    }
  });
  return places;
}

/** A line that passes a column runs in the gap below its parent, and not behind another box. */
function course(from, to) {
  const [x, y, endX, endY] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 6, to.y + HEIGHT / 2];
  const bend = (x1, y1, x2, y2) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const lane = y + (HEIGHT + GAP_Y) / 2;
  const body = endX - x < GAP_X ? bend(x, y, endX, endY) : `${bend(x, y, x + GAP_X, lane)}H${to.x - GAP_X}${bend(to.x - GAP_X, lane, endX, endY)}`;
  return `M${x} ${y}${body}m-4 -4l5 4l-5 4`;
}

/** A node is `{ id, href, look, current, content }`, and an edge `{ from, to, look, label }`. */
export function graph(label, nodes, allEdges) {
  const parents = new Map(nodes.map(({ id }) => [id, []]));
  const edges = allEdges.filter(({ from, to }) => parents.has(from) && parents.has(to));
  for (const { from, to } of edges) parents.get(to).push(from);
  const columns = columnsOf(nodes, parents);
  const places = placesOf(columns, parents);
  const [width, height] = [columns.length * (WIDTH + GAP_X) - GAP_X, Math.max(...[...places.values()].map(({ y }) => y)) + HEIGHT + GAP_Y];
  const box = ({ id, href, look, current, content }) => {
    const style = { left: `${places.get(id).x}px`, top: `${places.get(id).y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    return h("li", { key: id, class: look, style }, h("a", { href, "aria-current": current ? "true" : null }, content));
  };
  // Broken ones are drawn last, so that no other line hides them.
  const { true: broken = [], false: others = [] } = Object.groupBy(edges, ({ look }) => look === "failed");
  const line = ({ from, to, look, label }) => h("path", { class: look, d: course(places.get(from), places.get(to)) }, h("title", label));
  return h(
    "div.graph",
    { role: "group", "aria-label": label, tabindex: 0 },
    h(
      "div",
      { style: { width: `${width}px`, height: `${height}px` } },
      h("svg", { width, height, "aria-hidden": true }, [others, broken].map((some) => some.map(line))),
      h("ol", columns.flat().map(box)),
    ),
  );
}
