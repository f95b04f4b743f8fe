// The search box. A name matches if any part of it does, in any letter case.

import { get } from "./api.js";
import { address, el, naturally, number } from "./dom.js";
import { fleet } from "./store.js";

const HOSTS_SHOWN = 8;
// The server reads every claim's name, so it is not asked at each key.
const TYPING_MS = 150;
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

export function clearSearch() {
  input.value = "";
  offer(null);
}

async function search() {
  const text = input.value.trim();
  if (!text) return offer(null);
  const current = () => text === input.value.trim() && document.activeElement === input;
  const folded = text.toLowerCase();
  const hosts = [...fleet.hosts.keys()].filter((name) => name.toLowerCase().includes(folded));
  const nearest = hosts.sort((a, b) => a.length - b.length).slice(0, HOSTS_SHOWN).sort(naturally);
  const listed = (byKind) => Object.entries(byKind)
    .flatMap(([kind, names]) => names.map((name) => ({ kind, name })))
    .sort((a, b) => (b.name.toLowerCase() === folded) - (a.name.toLowerCase() === folded));
  offer(listed({ host: nearest }), "Searching…");
  await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
  if (!current()) return;
  try {
    const { claims, groups, released, more } = await get("ui/data/search", { text });
    const found = listed({ "host": nearest, "claim": claims, "group": groups, "released claim": released });
    const unshown = more + hosts.length - nearest.length;
    const remark = unshown ? `${number(unshown)} more. Keep typing to narrow them.` : !found.length && "Nothing matches.";
    if (current()) offer(found, remark);
  } catch (error) {
    if (current()) offer(listed({ host: nearest }), `Claims and groups were not searched. ${error.message}`);
  }
}

function offer(found, remark) {
  matches = found ?? [];
  list.hidden = !found;
  input.ariaExpanded = Boolean(found);
  const option = (match, at) =>
    el("li", { id: `match-${at}`, role: "option", onmousedown: () => open(match) },
      el("span", {}, match.name), el("span", { class: "note" }, match.kind));
  list.replaceChildren(...matches.map(option));
  if (remark) list.append(el("li", { class: "remark" }, remark));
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
    list.children[chosen]?.scrollIntoView({ block: "nearest" });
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
  location.hash = address(kind === "released claim" ? "claim" : kind, name);
}
