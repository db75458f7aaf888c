// Chooses the view for the address.

import { watching } from "./core/feeds.js";
import { route } from "./core/route.js";
import { focusOn, redraw, show } from "./core/screen.js";
import { arrive } from "./core/scrolling.js";
import { session, signedIn, takeLink } from "./core/session.js";
import { listenToKeys } from "./parts/keys.js";
import { notFound } from "./parts/notices.js";
import { frame } from "./views/frame.js";
import { jobPage } from "./views/job.js";
import { jobList, listAddress } from "./views/jobs.js";
import { loadPage } from "./views/load.js";
import { nodesPage } from "./views/nodes.js";
import { scriptForm } from "./views/script-form.js";
import { signedOut } from "./views/signed-out.js";
import { sweepForm } from "./views/sweep-form.js";

/** A view returns its `title` and `content`. */
function view({ section, subject }) {
  if (section === "jobs") return subject ? jobPage() : jobList();
  if (section === "nodes") return nodesPage();
  if (section === "load") return loadPage();
  if (section === "new") return subject === "script" ? scriptForm() : sweepForm();
  return notFound("There is no such page.");
}

// Tasks and tabs are parts of their job's page.
const pageName = () => `${route().section}/${route().subject.split(".")[0]}`;

takeLink();
// Not read from the document, which fresh data may redraw before the event arrives.
let visited = pageName();

addEventListener("hashchange", () => {
  takeLink();
  redraw();
  const newPage = pageName() !== visited;
  arrive({ newPage, returning: newPage && visited.startsWith("jobs/") && location.hash === listAddress });
  if (!newPage) return;
  visited = pageName();
  focusOn(route().section === "new" ? "main [data-first]" : "main", { preventScroll: true });
});

listenToKeys();
show(() =>
  watching(() =>
    signedIn() && !session.signingIn ? frame(pageName(), view(route())) : signedOut(),
  ),
);
