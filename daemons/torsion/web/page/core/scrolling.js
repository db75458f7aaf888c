// Brings a page back to where it was left. The browser cannot, since the content comes later.

const PATIENCE_MS = 10_000;
const positions = new Map(); // address → scrollY
let wanted = null; // { y, until }

history.scrollRestoration = "manual";
history.replaceState({ visited: true }, "");
const place = () => location.hash || "#/jobs";

// An entry that is not yet marked is being arrived at, and the position is still the last page's.
const remember = () => wanted || !history.state?.visited || positions.set(place(), scrollY);
addEventListener("scroll", remember);
addEventListener("click", remember, { capture: true }); // A scroll is reported only with the next frame.
for (const type of ["wheel", "touchstart", "keydown", "pointerdown"]) addEventListener(type, () => (wanted = null), { passive: true });

/** For each change of address. Back and Forward are returns, and so is what `returning` says. */
export function arrive({ newPage, returning }) {
  const y = returning || history.state?.visited ? positions.get(place()) : undefined;
  history.replaceState({ visited: true }, "");
  wanted = y === undefined ? null : { y, until: performance.now() + PATIENCE_MS };
  if (y === undefined && newPage) scrollTo(0, 0);
  positions.set(place(), y ?? scrollY);
}

/** After each drawing, until the page is long enough. */
export function restoreScroll() {
  if (!wanted) return;
  scrollTo(0, wanted.y);
  const loading = document.querySelector(".skeleton, [aria-busy=true]");
  if ((!loading && Math.abs(scrollY - wanted.y) < 2) || performance.now() > wanted.until) wanted = null;
}
