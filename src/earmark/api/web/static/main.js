// Signing in, and which view each address shows.
// A view is a function of (node, name, query). It draws itself once, and returns what updates it.

import { forgetToken, keepToken, Refused, token } from "./api.js";
import { el, field, fill, note, number } from "./dom.js";
import { fitView } from "./fit.js";
import { fleetView } from "./fleet.js";
import { hostView } from "./host.js";
import { auditView, claimsView, claimView, groupsView, groupView, violationsView } from "./lists.js";
import { startSearch } from "./search.js";
import { fleet, follow, refresh } from "./store.js";

// By the address's first step: the view, its title, and the page that it counts under.
const VIEWS = new Map([
  ["", [fleetView, "Fleet", "fleet"]],
  ["host", [hostView, "Host", "fleet"]],
  ["claims", [claimsView, "Claims", "claims"]],
  ["claim", [claimView, "Claim", "claims"]],
  ["groups", [groupsView, "Groups", "groups"]],
  ["group", [groupView, "Group", "groups"]],
  ["violations", [violationsView, "Violations", "violations"]],
  ["audit", [auditView, "Audit", "audit"]],
  ["fit", [fitView, "Would it fit?", "fit"]],
]);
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
  const [page, name, query] = readAddress();
  const [view, title, section] = VIEWS.get(page) ?? VIEWS.get("");
  document.title = `${name || title} · Earmark`;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.dataset.page === section ? "page" : null;
  byId("tip").hidden = true;
  // Each view has its own node, so a late answer for the last one draws where no one sees it.
  const [node, failure] = [el("div"), el("div", { role: "alert" })];
  main.replaceChildren(failure, node);
  const update = view(node, name, query);
  let done = Promise.resolve();
  let waiting = false;
  updateView = () => {
    if (waiting) return;
    waiting = true;
    done = done
      .then(() => ((waiting = false), update()))
      .then(() => fill(failure), (error) => fill(failure, el("p", { class: "panel trouble" }, error.message)));
  };
  updateView();
}

function showStatus(live) {
  const { violation_count: count, caller } = fleet.summary;
  Object.assign(byId("violation-count"), { hidden: !count, textContent: number(count) });
  fill(byId("pulse"), live ? "Live" : "Reconnecting");
  byId("pulse").dataset.live = live;
  Object.assign(byId("sign-out"), { hidden: !token(), title: `Signed in as ${caller}` });
}

function askForToken(message) {
  delete document.body.dataset.signedIn;
  updateView = () => {};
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
      el("code", {}, "earmark token create NAME"), ".")));
  secret.focus();
}

function lost(error) {
  if (!isDenied(error)) {
    showStatus(false);
    return true;
  }
  const message = token() && error.message;
  forgetToken();
  askForToken(message);
  return false;
}

async function start() {
  try {
    fleet.summary = null;
    main.replaceChildren(el("p", { class: "empty" }, "Reading the fleet…"));
    await refresh();
  } catch (error) {
    if (isDenied(error)) return lost(error);
    main.replaceChildren(el("p", { class: "panel trouble", role: "alert" }, `${error.message} Trying again.`));
    return setTimeout(start, 3000);
  }
  document.body.dataset.signedIn = "";
  showStatus(true);
  show();
  follow((changed) => (showStatus(true), changed && updateView()), lost);
}

function setTheme(theme) {
  if (theme) localStorage.setItem(THEME, (document.documentElement.dataset.theme = theme));
}

setTheme(localStorage.getItem(THEME));
byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark");
});
byId("sign-out").addEventListener("click", () => (forgetToken(), location.reload()));
addEventListener("hashchange", () => {
  if (!("signedIn" in document.body.dataset)) return;
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
startSearch();
start();
