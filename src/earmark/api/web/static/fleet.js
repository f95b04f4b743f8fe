// The fleet: its totals, and a heat map of its hosts.

import { amount, el, field, fill, inOrder, meter, naturally, number, plural, resourceTitle, select, stat } from "./dom.js";
import { HeatMap, heatOf } from "./heatmap.js";
import { fleet } from "./store.js";

// Addresses name these two resources in short.
const SHORT = new Map([["VCPU", "cpu"], ["MEMORY_MB", "memory"]]);
const DEFAULTS = { filter: "", by: "rack", heat: "fullest" };

export function fleetView(node, _, query) {
  const keys = new Set([query.get("by") ?? DEFAULTS.by]);
  for (const host of fleet.hosts.values()) for (const key of host.labels.keys()) keys.add(key);
  const chosen = (name) => query.get(name) ?? DEFAULTS[name];
  const resources = {};
  for (const host of fleet.hosts.values()) Object.assign(resources, host.resources);
  const measures = [
    ["fullest", "Fullest resource"],
    ["gpu", "GPU"],
    ...inOrder({ VCPU: 0, MEMORY_MB: 0, ...resources }).map((name) => [SHORT.get(name) ?? name, resourceTitle(name)]),
  ];
  const filter = el("input", {
    name: "filter", type: "search", value: chosen("filter"), placeholder: "Name, label, card or state",
    autocomplete: "off", spellcheck: "false",
  });
  const controls = el("form", { class: "controls", onsubmit: (event) => event.preventDefault(), oninput: changed },
    field("Filter", filter),
    field("Group by", select("by", [...keys].sort(naturally).map((key) => [key, key]), chosen("by"))),
    field("Colour by", select("heat", measures, chosen("heat"))),
    legend());
  const [stats, empty, map] = [el("div", { class: "stats" }), el("div"), new HeatMap()];
  node.append(el("h1", { class: "unseen" }, "Fleet"), stats, controls, empty, map.node);

  function changed() {
    const given = [...new FormData(controls)].filter(([name, value]) => value !== DEFAULTS[name]);
    history.replaceState(null, "", given.length ? `#/?${new URLSearchParams(given)}` : "#/");
    update();
  }

  function update() {
    const { filter, by, heat } = Object.fromEntries(new FormData(controls));
    const words = wordsOf(filter.toLowerCase());
    const hosts = [...fleet.hosts.values()].filter((host) => words.every((word) => matches(host, word)));
    fill(stats, totals(hosts));
    const why = fleet.hosts.size ? "No host matches." : "There are no hosts yet. Add some with earmark apply.";
    fill(empty, !hosts.length && el("p", { class: "empty" }, why));
    map.draw(hosts, by, [...SHORT].find(([, short]) => short === heat)?.[0] ?? heat);
  }

  return update;
}

// Quotes keep spaces within a word, as in rack="row 1". Within them, \" is a quote.
function wordsOf(filter) {
  const unquoted = (word) => word.replace(/\\(.)|"/g, "$1");
  return (filter.match(/(?:"(?:\\.|[^"\\])*"?|[^\s"])+/g) ?? []).map(unquoted);
}

export const filterWord = (text) => (/[\s"\\]/.test(text) ? `"${text.replace(/["\\]/g, "\\$&")}"` : text);

// KEY=VALUE must match a label exactly, so that rack=r1 is not also rack=r10.
function matches(host, word) {
  host.words ??= [host.name, host.state, ...host.cardsOut, ...host.models, ...[...host.labels].map((pair) => pair.join("="))]
    .join("\n").toLowerCase() + "\n";
  return host.words.includes(word.includes("=") && !word.endsWith("=") ? `\n${word}\n` : word);
}

function totals(hosts) {
  const sum = (read) => hosts.reduce((total, host) => total + read(host), 0);
  const both = (read) => [0, 1].map((at) => sum((host) => read(host)?.[at] ?? 0));
  const closed = new Map();
  for (const { state } of hosts) if (state !== "up") closed.set(state, (closed.get(state) ?? 0) + 1);
  const states = [...closed].map(([state, count]) => `${number(count)} ${state}`).join(", ");
  const { groups, count } = fleet.summary;
  const shown = hosts.length < count ? `${number(hosts.length)} of ${number(count)}` : number(count);
  return [
    stat("Hosts", shown, states || "all in service"),
    stat("Claims", number(sum((host) => host.claims)), `${plural(groups, "group")} in the fleet`),
    meter("GPU cards", ...both((host) => host.gpu), number),
    meter("vCPU", ...both((host) => host.resources.VCPU), number),
    meter("Memory", ...both((host) => host.resources.MEMORY_MB), (value) => amount("MEMORY_MB", value)),
  ];
}

function legend() {
  const swatch = (attributes) => el("i", { class: "host", ...attributes });
  const ramp = [0, 0.1, 0.3, 0.6, 0.8, 1].map((share) => swatch({ "data-heat": heatOf(share) }));
  return el("div", { class: "legend note" },
    el("span", {}, "empty", ramp, "full"),
    el("span", {}, swatch({ "data-state": "cordoned" }), "cordoned"),
    el("span", {}, swatch({ "data-state": "down" }), "down or silent"),
    el("span", {}, swatch({ "data-cards-out": true }), "card out of service"),
    el("span", {}, swatch({ "data-broken": true }), "violation"));
}
