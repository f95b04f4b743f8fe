// "Would it fit?": a dry run of a claim, with the explanation if it would not.

import { get } from "./api.js";
import { amounts, bar, el, field, fill, link, links, naturally, note, plural } from "./dom.js";
import { deviceTable } from "./lists.js";
import { fleet } from "./store.js";

// Each field's name, label, and example.
const FIELDS = [
  ["vcpu", "vCPUs", "8"],
  ["memory", "Memory", "32G"],
  ["gpu", "GPU profile", "A100-20C"],
  ["count", "GPUs", "1"],
  ["disk", "Disk", "100G"],
  ["groups", "Groups", "db, web"],
  ["labels", "Host labels", "rack=r1"],
  ["traits", "Traits", "CUSTOM_SSD"],
  ["host", "Only this host", ""],
];

export function fitView(node, _, query) {
  const profiles = el("datalist", { id: "profiles" });
  const inputs = FIELDS.map(([name, label, placeholder]) =>
    field(label, el("input", {
      name, placeholder: placeholder && `e.g. ${placeholder}`, value: query.get(name), autocomplete: "off",
      spellcheck: "false", list: name === "gpu" && "profiles",
    })));
  const form = el("form", { class: "panel fit", onsubmit: submit }, inputs, profiles, el("button", {}, "Check"));
  const verdict = el("div", { "aria-live": "polite" });
  node.append(
    el("h1", {}, "Would it fit?"), note("The same search as a real claim. Nothing is taken."),
    el("div", { class: "beside" }, form, verdict));
  offerProfiles(profiles);
  let asked = 0;

  function submit(event) {
    event.preventDefault();
    const given = [...new FormData(form)].filter(([, value]) => value.trim());
    history.replaceState(null, "", `#/fit?${new URLSearchParams(given)}`);
    check();
  }

  async function check() {
    const mine = ++asked;
    let shown;
    try {
      const spec = JSON.stringify(specOf(Object.fromEntries(new FormData(form))));
      const { claim, refusal } = await get("ui/data/fit", { spec });
      shown = claim ? fits(claim) : doesNotFit(refusal);
    } catch (error) {
      shown = el("p", { class: "panel trouble" }, error.message);
    }
    if (mine === asked) fill(verdict, shown);
  }

  if (query.size) check();
  return () => {};
}

async function offerProfiles(list) {
  const present = new Set([...fleet.hosts.values()].flatMap((host) => host.models));
  const { models } = await get("v1/models").catch(() => ({ models: [] }));
  const layouts = models.filter((model) => present.has(model.name)).flatMap((model) => Object.values(model.modes));
  const names = new Set(layouts.flatMap((layout) => Object.keys(layout.profiles)));
  list.append(...[...names].sort(naturally).map((value) => el("option", { value })));
}

// With a `unit`, M or G, the text may be a size. A plain number is in that unit, as on the command line.
function whole(label, text, unit) {
  if (!text.trim()) return undefined;
  const [, digits, given = unit] = text.trim().match(/^(\d+(?:\.\d+)?)\s*(?:([mgt])i?b?)?$/i) ?? [];
  const step = (letter) => "MGT".indexOf(letter?.toUpperCase());
  const value = digits * 1024 ** (step(given) - step(unit));
  if (Number.isInteger(value) && (unit || !given)) return value;
  throw new Error(`${label}: Expected ${unit ? "a size such as 32G" : "a whole number"}, and not “${text}”.`);
}

function specOf({ vcpu, memory, disk, gpu, count, groups, labels, traits, host }) {
  const listed = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);
  const pair = (text) => {
    const found = text.match(/^(.+?)=(.*)$/);
    if (!found) throw new Error(`Host labels: Expected KEY=VALUE, and not “${text}”.`);
    return found.slice(1);
  };
  if (count.trim() && !gpu.trim()) throw new Error("GPU profile: Say which kind of GPU.");
  return {
    resources: {
      VCPU: whole("vCPUs", vcpu), MEMORY_MB: whole("Memory", memory, "M"), DISK_GB: whole("Disk", disk, "G"),
    },
    devices: gpu.trim() ? [{ profile: gpu.trim(), count: whole("GPUs", count) }] : [],
    groups: listed(groups),
    labels: Object.fromEntries(listed(labels).map(pair)),
    traits: listed(traits),
    host: host.trim() || undefined,
  };
}

function fits(claim) {
  return [
    el("section", { class: "panel verdict", "data-fits": "yes" },
      el("h2", {}, "Yes, on ", link("host", claim.host)), note(amounts(claim.resources))),
    claim.devices.length > 0 && deviceTable(claim.devices.map((device) => ({ ...device, uuid: null }))),
  ];
}

function doesNotFit({ code, detail, reasons = [], hint }) {
  const most = Math.max(...reasons.map((reason) => reason.count));
  const line = (reason) => el("li", {},
    el("span", {}, reason.count > 0 && [el("b", {}, plural(reason.count, "host")), bar(reason.count, most)]),
    el("span", {}, reason.detail, reason.hosts.length > 0 && note(links("host", reason.hosts))));
  return el("section", { class: "panel verdict", "data-fits": "no" },
    el("h2", {}, code === "no_fit" ? "No host can take it" : "The search could not tell"),
    hint && el("p", { class: "hint" }, hint),
    reasons.length ? el("ul", {}, reasons.toSorted((a, b) => b.count - a.count).map(line)) : note(detail));
}
