// One host, with each card drawn as its slots and their owners.

import { get } from "./api.js";
import { address, amount, badge, el, facts, fill, inOrder, meter, note, number, resourceTitle, time } from "./dom.js";
import { filterWord } from "./fleet.js";
import { fabricTable } from "./gpus.js";
import { claimTable, violationTable } from "./lists.js";
import { nameDrawer } from "./names.js";
import { nodeTable } from "./topology.js";

const HUES = 6;
const SLOTS_MARKED = 100;

export function hostView(node, name) {
  return async () => {
    const { host, state, cards, claims, claim_count: count, violations } = await get("ui/data/host", { name });
    const owners = claims.filter((claim) => claim.devices.length || claim.move).map((claim) => claim.name);
    const used = (resource) =>
      meter(resourceTitle(resource), host.used[resource], host.capacity[resource] ?? 0, (n) => amount(resource, n));
    fill(node,
      el("h1", {}, host.name, " ", badge(state), host.owner === "placement" && [" ", badge("Placement")]),
      el("p", { class: "chips" },
        Object.entries(host.labels).map(([key, value]) => labelChip(`${key}=${value}`)),
        host.traits.map((trait) => el("span", { class: "chip" }, trait))),
      maintenance(host),
      el("div", { class: "stats" }, inOrder(host.used).map(used)),
      violations.length > 0 && [el("h2", {}, "Violations"), violationTable(violations)],
      cards.length > 0 && [el("h2", {}, "Cards"), el("div", { class: "cards" }, cards.map((c) => card(c, owners)))],
      host.fabric && [el("h2", {}, "Linked cards"), fabricTable(host.fabric, cards)],
      host.topology?.nodes && nodeTable(host, claims),
      el("h2", {}, "Claims"),
      claimTable(claims, "Nothing is claimed here."),
      count > claims.length && note(`These are the first ${number(claims.length)} of ${number(count)}.`));
  };
}

function maintenance({ cordon, rollouts }) {
  const unfinished = Object.entries(rollouts).filter(([, { step }]) => step !== "done");
  if (!cordon && !unfinished.length) return false;
  return facts([
    ["Out of service", cordon && `Since ${time(cordon.at)}, by ${cordon.author}`],
    ["Reason", cordon?.reason],
    ...unfinished.map(([name, { step, failure }]) => [`Rollout ${name}`, failure ? `Failed while ${step}. ${failure}` : step]),
  ]);
}

function labelChip(label) {
  return el("a", { class: "chip", href: `#/?${new URLSearchParams({ filter: filterWord(label) })}` }, label);
}

function card({ address: at, model, mode, state, reason, slots, free, blocked, devices, room }, owners) {
  // A card that shrank may hold devices past its end.
  const width = Math.max(slots, 1, ...devices.map((device) => device.at + device.size));
  const marks = width <= SLOTS_MARKED ? Array.from({ length: slots }, (_, slot) => slot) : [];
  const drawName = nameDrawer(devices.flatMap((device) => device.claim ?? []));
  const offers = bySize(room).map(([profile, count]) =>
    el("span", { class: "chip" }, el("b", {}, `${count} ×`), ` ${profile}`));
  return el("section", { class: "panel card", "data-state": state },
    el("h3", {}, model, " ", badge(mode), " ", state !== "up" && [badge(state), " "], el("code", {}, at),
      el("span", { class: "note" }, `${number(free)} of ${number(slots)} slots free`)),
    !!reason && note(reason),
    el("div", { class: "slots", style: { "--slots": width } },
      marks.map((slot) => el("i", { style: { "grid-column": slot + 1 } })),
      devices.map((device) => slice(device, owners, drawName))),
    el("p", { class: "chips" }, el("span", { class: "note" }, roomWords(state, blocked, offers.length)), offers));
}

// Series of one size that have the same room are written once: T4-2Q/A/B.
function bySize(room) {
  const sizes = new Map();
  for (const [profile, count] of Object.entries(room)) {
    const [, size = profile, series] = profile.match(/^(.+-\d+)([A-Z])$/) ?? [];
    const key = `${count} ${size}`;
    sizes.set(key, [sizes.has(key) ? `${sizes.get(key)[0]}/${series ?? profile}` : profile, count]);
  }
  return [...sizes.values()];
}

function roomWords(state, blocked, offers) {
  if (state !== "up") return "It takes nothing new.";
  if (blocked) return "It holds devices that its geometry cannot account for, so nothing more is offered.";
  return offers ? "Room for" : "Nothing more fits.";
}

function slice({ claim, state, profile, start, size, at, address: vf }, owners, drawName) {
  const where = start === null ? "" : size > 1 ? `, slots ${start} to ${start + size - 1}` : `, slot ${start}`;
  const title = `${claim ?? "No claim"}: ${profile}${where}${vf ? `, at ${vf}` : ""}, ${state}`;
  const attributes = {
    class: "slice", title, "aria-label": title, "data-state": state, href: claim && address("claim", claim),
    "data-hue": claim && Math.max(owners.indexOf(claim), 0) % HUES,
    style: { "grid-column": `${at + 1} / span ${size}` },
  };
  const about = claim && state !== "active" ? `${profile} · ${state}` : profile;
  return el(claim ? "a" : "span", attributes, el("strong", {}, claim ? drawName(claim) : state), el("small", {}, about));
}
