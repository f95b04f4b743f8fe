// The search box. Hosts match anywhere in their names, and claims from the start, as there may be a million.

import { get } from "./api.js";
import { address, el, naturally } from "./dom.js";
import { fleet } from "./store.js";

const HOSTS_SHOWN = 8;
const input = document.getElementById("search");
const list = document.getElementById("matches");
let matches = [];
let chosen = 0;
let pending = Promise.resolve();

export function startSearch() {
  input.addEventListener("input", () => (pending = search()));
  input.addEventListener("blur", () => offer(null));
  input.addEventListener("keydown", press);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest("input, select")) return;
    event.preventDefault();
    input.focus();
  });
}

async function search() {
  const start = input.value.trim();
  if (!start) return offer(null);
  const folded = start.toLowerCase();
  const hosts = [...fleet.hosts.keys()].filter((name) => name.toLowerCase().includes(folded));
  const nearest = hosts.sort((a, b) => a.length - b.length).slice(0, HOSTS_SHOWN).sort(naturally);
  const { claims, groups } = await get("ui/data/search", { start }).catch(() => ({ claims: [], groups: [] }));
  if (start !== input.value.trim() || document.activeElement !== input) return;
  const found = Object.entries({ host: nearest, claim: claims, group: groups })
    .flatMap(([kind, names]) => names.map((name) => ({ kind, name })));
  offer(found.sort((a, b) => (b.name === start) - (a.name === start)));
}

function offer(found) {
  matches = found ?? [];
  list.hidden = !found;
  input.ariaExpanded = Boolean(found);
  const option = (match, at) =>
    el("li", { id: `match-${at}`, role: "option", onmousedown: () => open(match) },
      el("span", {}, match.name), el("span", { class: "note" }, match.kind));
  list.replaceChildren(...(matches.length ? matches.map(option) : [el("li", { class: "note" }, "Nothing matches.")]));
  choose(0);
}

function choose(at) {
  chosen = (at + matches.length) % matches.length;
  matches.forEach((_, place) => (list.children[place].ariaSelected = place === chosen));
  if (matches.length) input.setAttribute("aria-activedescendant", `match-${chosen}`);
  else input.removeAttribute("aria-activedescendant");
}

async function press(event) {
  if (event.key === "Escape") input.blur();
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    event.preventDefault();
    choose(chosen + (event.key === "ArrowDown" ? 1 : -1));
  }
  if (event.key === "Enter") {
    // Someone who types quickly means the matches for all that they typed.
    await pending;
    if (matches.length) open(matches[chosen]);
  }
}

function open({ kind, name }) {
  input.value = "";
  input.blur();
  location.hash = address(kind, name);
}
