// Signing in, and which view each address shows.
// A view is a function of (node, name, query, redraw). It draws its frame once, and returns what updates it.
// An update that fails is reported here, so a view that needs one calls `redraw`.

import { endSession, keepToken, Refused, token, whenAnotherTabSignsOut } from "./api.js";
import { el, field, fill, isMember, note, number, time, trouble, waiting } from "./dom.js";
import { fitView } from "./fit.js";
import { fleetView } from "./fleet.js";
import { hostView } from "./host.js";
import { auditView, claimsView, claimView, groupsView, groupView, violationsView } from "./lists.js";
import { projectsView, projectView } from "./projects.js";
import { queueView, requestView } from "./queue.js";
import { clearSearch, startSearch } from "./search.js";
import { fleet, follow, forgetFleet, refresh } from "./store.js";

// By the address's first step: the view, its title, and the page that it counts under.
const VIEWS = new Map([
  ["", [fleetView, "Fleet", "fleet"]],
  ["host", [hostView, "Host", "fleet"]],
  ["claims", [claimsView, "Claims", "claims"]],
  ["claim", [claimView, "Claim", "claims"]],
  ["queue", [queueView, "Queue", "queue"]],
  ["request", [requestView, "Request", "queue"]],
  ["groups", [groupsView, "Groups", "groups"]],
  ["group", [groupView, "Group", "groups"]],
  ["projects", [projectsView, "Projects", "projects"]],
  ["project", [projectView, "Project", "projects"]],
  ["violations", [violationsView, "Violations", "violations"]],
  ["audit", [auditView, "Audit", "audit"]],
  ["fit", [fitView, "Would it fit?", "fit"]],
]);
// A member has only these, and begins at the first.
const MEMBERS_PAGES = ["claims", "claim", "queue", "request", "groups", "group", "projects", "project", "fit"];
const RETRY_MS = 3000;
const THEME = "earmark.theme";
const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
const isDenied = (error) => error instanceof Refused && [401, 403].includes(error.status);
let updateView = () => {};

function readAddress() {
  const [, page, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/);
  try {
    return [page, decodeURIComponent(name), new URLSearchParams(query)];
  } catch {
    return [page, name, new URLSearchParams(query)];
  }
}

function show() {
  const [asked, name, query] = readAddress();
  const page = isMember() && !MEMBERS_PAGES.includes(asked) ? MEMBERS_PAGES[0] : asked;
  const [view, title, section] = VIEWS.get(page) ?? VIEWS.get("");
  document.title = `${name || title} · Earmark`;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.dataset.page === section ? "page" : null;
    tab.hidden = isMember() && !MEMBERS_PAGES.includes(tab.dataset.page);
  }
  byId("tip").hidden = true;
  // Each view has its own node, so a late answer for the last one draws where no one sees it.
  const node = el("div");
  const state = el("div", { role: "alert" });
  main.replaceChildren(state, node);
  const update = view(node, name, query, () => updateView());
  if (!node.firstChild) fill(node, waiting("Loading…"));
  let done = Promise.resolve();
  let queued = false;

  async function attempt() {
    queued = false;
    try {
      await update();
      fill(state);
    } catch (error) {
      // What no longer exists is not drawn. After any other failure, the last answer is better than none.
      if (error.status === 404) fill(node);
      node.querySelector("[aria-busy]")?.remove();
      const again = el("button", { type: "button", onclick: () => updateView() }, "Try again");
      const stale = node.firstChild && " What is below may be out of date.";
      fill(state, trouble(error.message, stale, " ", error.status !== 404 && again));
    }
  }

  updateView = () => {
    if (!queued) done = done.then(attempt);
    queued = true;
  };
  updateView();
}

// `error` says why the page is not live, if it is not.
function showStatus(error) {
  const { violation_count: count, caller } = fleet.summary;
  Object.assign(byId("violation-count"), { hidden: !count, textContent: number(count) });
  fill(byId("pulse"), error ? "Reconnecting" : "Live");
  byId("pulse").dataset.live = !error;
  fill(byId("stale"), error && `${error.message} This is the fleet as it was at ${time(fleet.heardAt)}.`);
  Object.assign(byId("sign-out"), { hidden: !token(), title: `Signed in as ${caller}` });
}

// Nothing of the fleet stays behind, and none of this needs the server.
function signOut(message) {
  endSession();
  forgetFleet();
  clearSearch();
  for (const id of ["tip", "stale", "violation-count"]) byId(id).replaceChildren();
  byId("tip").hidden = true;
  byId("sign-out").title = "";
  document.title = "Sign in · Earmark";
  delete document.body.dataset.signedIn;
  delete document.body.dataset.project;
  updateView = () => {};
  askForToken(message);
}

function askForToken(message) {
  const secret = el("input", { type: "password", required: true, autocomplete: "current-password" });
  const lasting = el("input", { type: "checkbox" });
  const onsubmit = (event) => {
    event.preventDefault();
    if (!/^[ -~]+$/.test(secret.value.trim())) return askForToken("That has characters that no token has.");
    keepToken(secret.value.trim(), lasting.checked);
    start();
  };
  main.replaceChildren(el("form", { class: "panel sign-in", onsubmit },
    el("h1", {}, "Sign in"),
    field("Token", secret),
    el("label", {}, lasting, " Stay signed in on this device"),
    message && el("p", { class: "trouble", role: "alert" }, message),
    el("button", {}, "Sign in"),
    note("The first token is in a file beside the database. For one that only reads, run ",
      el("code", {}, "earmark token create NAME"), ". With Keystone, use the token that ",
      el("code", {}, "openstack token issue"), " prints.")));
  secret.focus();
}

function lost(error) {
  if (isDenied(error)) signOut(token() && error.message);
  else showStatus(error);
}

async function start() {
  main.replaceChildren(waiting("Reading the fleet…"));
  for (;;) {
    try {
      await refresh();
      break;
    } catch (error) {
      if (isDenied(error)) return lost(error);
      main.replaceChildren(el("div", { role: "alert" }, trouble(`${error.message} Trying again.`)));
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  document.body.dataset.signedIn = "";
  if (fleet.summary.project) document.body.dataset.project = fleet.summary.project;
  byId("search").placeholder = byId("search").ariaLabel = `Find a ${isMember() ? "" : "host, "}claim or group`;
  showStatus();
  show();
  follow((changed) => (showStatus(), changed && updateView()), lost);
}

function setTheme(theme) {
  if (theme) localStorage.setItem(THEME, (document.documentElement.dataset.theme = theme));
}

setTheme(localStorage.getItem(THEME));
byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark");
});
byId("sign-out").addEventListener("click", () => signOut());
whenAnotherTabSignsOut(() => "signedIn" in document.body.dataset && signOut());
addEventListener("hashchange", () => {
  if (!("signedIn" in document.body.dataset)) return;
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
startSearch();
start();
