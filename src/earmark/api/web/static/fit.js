// "Would it fit?": a dry run of a claim, with the explanation if it would not.

import { get } from "./api.js";
import { amounts, bar, el, field, fill, isMember, link, links, naturally, note, plain, plural, select, trouble, waiting } from "./dom.js";
import { devicesOf } from "./gpus.js";
import { deviceTable } from "./lists.js";
import { fleet } from "./store.js";
import { localityFacts, localityInputs, localityOf } from "./topology.js";

const LARGEST = 2 ** 31 - 1;
// Each field's name, label, and example.
const FIELDS = [
  ["vcpu", "vCPUs", "8"],
  ["memory", "Memory", "32G"],
  ["gpu", "GPU profile", "L4-24Q or 2xT4-16Q"],
  ["gpuMemory", "Or least GPU memory", "24G"],
  ["count", "GPUs", "1"],
  ["models", "Card models", "A100, H100"],
  ["series", "Series", "C, Q, MIG, whole"],
  ["disk", "Disk", "100G"],
  ["groups", "Groups", "db, web"],
  ["partitions", "Partition sets", "shards=left"],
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
  const linking = [["", "Not required"], ["yes", "Required"]];
  inputs.splice(FIELDS.findIndex(([name]) => name === "series") + 1, 0, field("NVLink", select("linked", linking, query.get("linked"))),
    ...localityInputs(query));
  const form = el("form", { class: "panel fit", onsubmit: submit, oninput: forget },
    inputs, profiles, el("button", {}, "Check"));
  const verdict = el("div", { "aria-live": "polite" });
  node.append(
    el("h1", {}, "Would it fit?"), note("The same search as a real claim. Nothing is taken."),
    el("div", { class: "beside" }, form, verdict));
  offerProfiles(profiles);
  // The question that the verdict answers. It is asked again whenever the fleet changes.
  let question = null;

  function forget() {
    question = null;
    fill(verdict);
  }

  function ask() {
    question = Object.fromEntries(new FormData(form));
    fill(verdict, waiting("Checking…"));
  }

  function submit(event) {
    event.preventDefault();
    const given = [...new FormData(form)].filter(([, value]) => value.trim());
    history.replaceState(null, "", `#/fit?${new URLSearchParams(given)}`);
    ask();
    check();
  }

  async function check() {
    const mine = question;
    if (!mine) return;
    let shown;
    try {
      const { claim, refusal } = await get("ui/data/fit", { spec: JSON.stringify(specOf(mine)) });
      shown = claim ? fits(claim) : doesNotFit(refusal);
    } catch (error) {
      shown = trouble(plain(error.message));
    }
    if (mine === question) fill(verdict, shown);
  }

  if (query.size) ask();
  return check;
}

async function offerProfiles(list) {
  const present = new Set([...fleet.hosts.values()].flatMap((host) => host.models));
  const { models } = await get("v1/models").catch(() => ({ models: [] }));
  const layouts = models.filter((model) => isMember() || present.has(model.name)).flatMap((model) => Object.values(model.modes));
  const names = new Set(layouts.flatMap((layout) => Object.keys(layout.profiles)));
  list.append(...[...names].sort(naturally).map((value) => el("option", { value })));
}

// With a `unit`, M or G, the text may be a size. A plain number is in that unit, as on the command line.
function whole(label, text, unit) {
  if (!text.trim()) return undefined;
  const [, digits, given = unit] = text.trim().match(/^(\d+(?:\.\d+)?)\s*(?:([mgt])i?b?)?$/i) ?? [];
  const step = (letter) => "MGT".indexOf(letter?.toUpperCase());
  const value = digits * 1024 ** (step(given) - step(unit));
  if (value > LARGEST) throw new Error(`${label}: “${text}” is more than any host can have.`);
  if (Number.isInteger(value) && (unit || !given)) return value;
  throw new Error(`${label}: Expected ${unit ? "a size such as 32G" : "a whole number"}, and not “${text}”.`);
}

const listed = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);

function pairs(label, form, items) {
  const found = new Map();
  for (const item of items) {
    const [, key, value] = item.match(/^(.+?)\s*=\s*(.*)$/) ?? [];
    if (!key) throw new Error(`${label}: Expected ${form}, and not “${item}”.`);
    if ((found.get(key) ?? value) !== value) throw new Error(`${label}: “${key}” is given twice, and can have one value.`);
    found.set(key, value);
  }
  return Object.fromEntries(found);
}

function specOf({ vcpu, memory, disk, gpu, count, groups, partitions, labels, traits, host, gpuMemory, models, series, linked, ...others }) {
  // As on the command line, a set may also be written among the groups.
  const sets = pairs("Partition sets", "GROUP=SET",
    [...listed(partitions), ...listed(groups).filter((group) => group.includes("="))]);
  return {
    resources: {
      VCPU: whole("vCPUs", vcpu), MEMORY_MB: whole("Memory", memory, "M"), DISK_GB: whole("Disk", disk, "G"),
    },
    devices: devicesOf({
      named: listed(gpu), memory: whole("GPU memory", gpuMemory, "M"), count: whole("GPUs", count),
      models: listed(models), series: listed(series), linked: !!linked,
    }),
    groups: [...new Set([...listed(groups).filter((group) => !group.includes("=")), ...Object.keys(sets)])],
    partitions: sets,
    labels: pairs("Host labels", "KEY=VALUE", listed(labels)),
    ...localityOf(others),
    traits: listed(traits),
    host: host.trim() || undefined,
  };
}

function fits(claim) {
  return [
    el("section", { class: "panel verdict", "data-fits": "yes" },
      el("h2", {}, "Yes, on ", link("host", claim.host)), note(amounts(claim.resources)),
      claim.fabric_set && note(`Its cards are in the fabric's set ${claim.fabric_set}.`),
      localityFacts(claim).map(([title, words]) => words && note(`${title}: ${words}`))),
    claim.devices.length > 0 && deviceTable(claim.devices.map((device) => ({ ...device, uuid: null }))),
  ];
}

function doesNotFit({ code, detail, reasons = [], hint }) {
  const most = Math.max(...reasons.map((reason) => reason.count));
  const line = (reason) => el("li", {},
    el("span", {}, reason.count > 0 && [el("b", {}, plural(reason.count, "host")), bar(reason.count, most)]),
    el("span", {}, plain(reason.detail), reason.hosts.length > 0 && note(links("host", reason.hosts))));
  return el("section", { class: "panel verdict", "data-fits": "no" },
    el("h2", {}, code === "no_fit" ? "No host can take it" : "The search could not tell"),
    hint && el("p", { class: "hint" }, plain(hint)),
    reasons.length ? el("ul", {}, reasons.toSorted((a, b) => b.count - a.count).map(line)) : note(plain(detail)));
}
