// What is left of the accounts' budgets. A cluster without accounts shows nothing.

import { h } from "../core/dom.js";
import { watchPath } from "../core/feeds.js";
import { day, number } from "../core/format.js";

export const watchAccounts = () => watchPath("accounts", 10_000).value?.accounts ?? [];

export const balanceText = ({ budget, available, used }) =>
  budget === null ? `${number(used)} slot-hours used, with no limit` : `${number(Math.max(available, 0))} of ${number(budget)} slot-hours left`;

function balance(account) {
  const { name, budget, used, reserved, available, renews_at } = account;
  const piece = (look, amount) => amount > 0 && h("span", { class: look, style: { "flex-grow": amount / Math.max(budget, used + reserved) } });
  const details = budget === null ? [] : [`${number(used)} used`, reserved > 0 && `${number(reserved)} reserved`, renews_at && `renews ${day(renews_at)}`];
  return h(
    "li",
    { key: name },
    h("p.spread", h("strong", name, account.default && h("span.muted", " · default")), h("span", { class: budget !== null && available <= budget / 10 ? "failed toned" : "" }, balanceText(account))),
    budget !== null && h("span.bar", { "aria-hidden": true }, piece("running", used), piece("held", reserved), piece("queued", available)),
    h("p.note", details.filter(Boolean).join(" · ")),
  );
}

/** The first `most` accounts, the caller's default one first. */
export function balances(most = Infinity) {
  const accounts = watchAccounts().toSorted((a, b) => b.default - a.default);
  if (!accounts.length) return null;
  const more = accounts.length - most;
  return h(
    "section.card.balances",
    { "aria-label": "Budgets" },
    h("ul", accounts.slice(0, most).map(balance)),
    more > 0 && h("a", { href: "#/load" }, `and ${number(more)} more`),
  );
}
