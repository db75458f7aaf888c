// What is typed into a form survives a reload of its tab, and only for the user who typed it.

import { KEY_ITEM } from "./api.js";

const ITEM = `${KEY_ITEM} drafts`;
const read = () => JSON.parse(sessionStorage.getItem(ITEM) ?? "{}");

export const dropDrafts = () => sessionStorage.removeItem(ITEM);

export function draftOf(user, form) {
  const kept = read();
  if (kept.user !== user) dropDrafts();
  return kept.user === user ? kept[form] : undefined;
}

/** Returns whether it was kept. The browser may be out of room. */
export function keepDraft(user, form, draft) {
  try {
    sessionStorage.setItem(ITEM, JSON.stringify({ ...read(), user, [form]: draft }));
    return true;
  } catch {
    dropDrafts(); // An older draft must not pass for this one.
    return false;
  }
}
