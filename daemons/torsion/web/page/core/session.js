// Signing in and out. All tabs share one session.

import { KEY_ITEM, get, post, request, sessionEvents } from "./api.js";
import { dropDrafts } from "./drafts.js";
import { refreshAll, watch } from "./feeds.js";
import { redraw } from "./screen.js";

const RETURN_ITEM = `${KEY_ITEM} return`;
const USER_ITEM = `${KEY_ITEM} user`;

/** `user` is whose data this tab holds. It outlasts an expired session, and so do their drafts. */
export const session = { signingIn: false, trouble: "", user: localStorage.getItem(USER_ITEM) };
export const signedIn = () => localStorage.getItem(KEY_ITEM) !== null;

/** Who is signed in, and to which cluster; undefined until that is known. */
export const caller = () =>
  watch("me", null, 10_000, async (signal) => {
    const me = await get("me", {}, signal);
    if (session.user === null) localStorage.setItem(USER_ITEM, (session.user = me.user));
    return me;
  }).value;

/** Nothing of one user's may stay in the tab for the next: no draft, selection or answer. */
function noticeUser() {
  const user = localStorage.getItem(USER_ITEM);
  if (session.user === null || session.user === user) return void (session.user = user);
  session.signingIn = true; // Nothing more is drawn.
  dropDrafts();
  location.reload();
}

/** The link leads to the page that was wanted while signed out. */
export function rememberAddress() {
  if (location.hash.startsWith("#/")) localStorage.setItem(RETURN_ITEM, location.hash);
}

/** Takes a link's secret out of the address, and so out of the history. */
export function takeLink() {
  const secret = /^#login=(.*)/.exec(location.hash)?.[1];
  if (secret === undefined) return;
  history.replaceState(history.state, "", localStorage.getItem(RETURN_ITEM) ?? "#/jobs");
  signIn({ link: secret });
}

/** `proof` is `{ link }`, `{ user, password }` or `{ proxy: true }`. */
export async function signIn(proof) {
  Object.assign(session, { signingIn: true, trouble: "" });
  redraw();
  try {
    const { user, key } = await post("session", proof);
    localStorage.setItem(USER_ITEM, user);
    localStorage.setItem(KEY_ITEM, key);
    localStorage.removeItem(RETURN_ITEM);
  } catch (error) {
    const spent = "link" in proof && !error.passing;
    session.trouble = spent ? "that link has been used, has expired or is not complete; make a new one" : error.message;
  }
  session.signingIn = false;
  noticeUser();
  redraw();
}

export async function signOut() {
  await request("DELETE", "session").catch((error) => {
    if (error.status !== 401) throw error;
  });
  localStorage.removeItem(KEY_ITEM);
  localStorage.removeItem(USER_ITEM);
  history.replaceState(null, "", "#/jobs");
  dropDrafts();
  location.reload();
}

sessionEvents.addEventListener("expired", () => {
  localStorage.removeItem(KEY_ITEM);
  session.trouble ||= "your session has expired or was revoked";
  redraw();
});

addEventListener("storage", ({ key }) => {
  if (key !== KEY_ITEM && key !== USER_ITEM) return;
  noticeUser();
  if (signedIn()) refreshAll();
  redraw();
});
