// Views describe elements with `h`, and `render` changes the document only where it differs.
// Elements therefore outlive updates, with their focus, selection and scroll position.
// A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "indeterminate"]);
const drawn = new WeakMap(); // element → its children by key

/**
 * `h("a.button", { href }, "Open")`; the attributes are optional. Some are special: `key` names a
 * child in a list, `style` is an object, `on…` is a handler, and `after` gets the drawn element.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = isProps(children[0]) ? { ...children.shift() } : {};
  if (props.class) classes.push(props.class);
  props.class = classes.join(" ") || null;
  return new Description(tag, props, children);
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

const isProps = (value) => value?.constructor === Object;

export function render(parent, ...children) {
  const before = drawn.get(parent) ?? new Map();
  const wanted = keyed(children, "", new Map());
  for (const [key, { node }] of before) if (!wanted.has(key)) node.remove();
  const now = new Map();
  let place = parent.firstChild;
  for (const [key, child] of wanted) {
    const old = before.get(key);
    const node = old?.node ?? create(parent, child);
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
    if (child instanceof Description) update(node, child, old?.props ?? {});
    else updateText(node, String(child));
    now.set(key, { node, props: child.props });
  }
  drawn.set(parent, now);
}

// A child without a key is known by its position, which absent siblings count towards.
function keyed(children, prefix, found) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) keyed(child, `${prefix}${index}.`, found);
    else if (child != null && child !== false && child !== "")
      found.set(`${prefix}${child.props?.key ?? `#${index}`} ${child.tag}`, child);
  });
  return found;
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  const drawing = tag === "svg" || parent.namespaceURI === SVG;
  return drawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function updateText(node, text) {
  if (!text.startsWith(node.data)) node.data = text;
  else if (text.length > node.length) node.appendData(text.slice(node.length));
}

function update(element, { props, children }, old) {
  render(element, ...children);
  for (const name in { ...old, ...props }) {
    const value = props[name];
    if (PROPERTIES.has(name)) {
      if (element[name] !== value) element[name] = value ?? "";
    } else if (value === old[name] || name === "key" || name === "after") continue;
    // A handler's result is dropped, since false would cancel the event.
    else if (name.startsWith("on")) element[name] = value ? (event) => void value(event) : null;
    else if (name === "style") {
      for (const rule in { ...old.style, ...value })
        element.style.setProperty(rule, value?.[rule] ?? "");
    } else if (value == null || (value === false && !name.startsWith("aria-")))
      element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  props.after?.(element);
}
