// Requests to the REST API, with the session's key.

// Behind a proxy, one origin may serve several clusters.
export const KEY_ITEM = `torsion.key ${location.pathname.replace(/index\.html$/, "")}`;
const PATIENCE_MS = 45_000;
let clockOffset = 0;

/** Tells of `expired` when the daemon no longer takes the key. */
export const sessionEvents = new EventTarget();

export class Problem extends Error {
  constructor(status, { error, message, field }) {
    super(message);
    Object.assign(this, { status, kind: error, field });
  }

  /** The same request may work later. If it was to change something, it may also have done so. */
  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

/** By the cluster's clock, which the browser's may be far from. */
export const now = () => Date.now() + clockOffset;

export function get(path, parameters = {}, signal = undefined) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value == null || value === "" ? [] : [[name, value]])),
  );
  return request("GET", pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path, { signal });
}

export const post = (path, body, signal) => request("POST", path, { body, signal });

/** A link cannot carry the key, so the file is fetched and then handed to the browser. */
export async function download(path, name) {
  const href = URL.createObjectURL(await request("GET", path, { file: true }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}

/** Times within the cluster's sentences are then in the same zone as the page's own. */
function zone() {
  const minutes = -new Date().getTimezoneOffset();
  const offset = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  const name = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
  return `${/^[\w+/-]+$/.test(name) ? name : "unnamed"} ${minutes < 0 ? "-" : "+"}${offset}`;
}
const ZONE = zone();

export async function request(method, path, { body, signal, file = false } = {}) {
  const key = localStorage.getItem(KEY_ITEM);
  const headers = { "X-Torsion-Key": key ?? "", "X-Torsion-Zone": ZONE, "Content-Type": "application/json" };
  const deadline = file ? undefined : AbortSignal.timeout(PATIENCE_MS);
  let response, answer;
  try {
    response = await fetch(`api/v1/${path}`, {
      method,
      headers,
      body: body && JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
    });
    answer = response.status === 204 ? null : await (file && response.ok ? response.blob() : response.json());
  } catch {
    throw new Problem(0, { error: "unreachable", message: `no answer from torsion_web at ${location.host}` });
  }
  if (response.status === 401 && path !== "session" && key === localStorage.getItem(KEY_ITEM))
    sessionEvents.dispatchEvent(new Event("expired"));
  if (!response.ok) throw new Problem(response.status, answer);
  if (answer?.now) clockOffset = Date.parse(answer.now) - Date.now();
  return answer;
}
