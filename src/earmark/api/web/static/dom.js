// Building elements. A string only ever becomes a text node or an attribute's value, never markup.

import { patch } from "./patch.js";

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

export const fill = (node, ...children) => patch(node, el("div", {}, children));

export const address = (kind, name) => `#/${kind}/${encodeURIComponent(name)}`;
export const isMember = () => "project" in document.body.dataset;
// A member has no page for a host.
export const link = (kind, name) =>
  name && (kind === "host" && isMember() ? name : el("a", { href: address(kind, name) }, name));
export const links = (kind, names) => names.map((name, at) => [at > 0 && ", ", link(kind, name)]);
export const badge = (word) => el("span", { class: "badge", "data-word": word }, word);
export const note = (...text) => el("p", { class: "note" }, text);
export const waiting = (text) => el("p", { class: "empty", "aria-busy": "true" }, text);
export const trouble = (...text) => el("p", { class: "panel trouble" }, text);
export const field = (label, control) => el("label", { class: "field" }, el("span", {}, label), control);

export function select(name, choices, chosen) {
  const options = choices.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  return el("select", { name }, options);
}

// A column that is empty in every row is left out.
export function table(headings, rows, empty) {
  if (!rows.length) return el("p", { class: "empty" }, empty);
  const isBlank = (cell) => present([cell]).every((child) => child === "");
  const filled = headings.map((_, at) => !rows.every((row) => isBlank(row[at])));
  const shown = (row) => row.filter((_, at) => filled[at]);
  const head = el("tr", {}, shown(headings).map((heading) => el("th", { scope: "col" }, heading)));
  const body = rows.map((row) => {
    const cells = shown(row.map((cell, at) => el("td", { "data-key": headings[at] }, cell)));
    const node = el("tr", {}, cells);
    node.dataset.key = node.querySelector("a")?.hash ?? node.textContent;
    return node;
  });
  return el("div", { class: "panel scrolls", "data-key": headings.join() },
    el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value && value.length !== 0);
  return el("dl", { class: "panel" }, shown.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
}

export function bar(used, capacity) {
  const share = capacity ? Math.min(used / capacity, 1) : used ? 1 : 0;
  const style = { "--share": `${(share * 100).toFixed(1)}%` };
  return el("span", { class: used > capacity ? "bar over" : "bar", style });
}

export function stat(title, figure, detail, drawing) {
  return el("div", { class: "panel stat" },
    el("span", { class: "title" }, title), el("strong", {}, figure), drawing, el("span", { class: "note" }, detail));
}

export function meter(title, used, capacity, text) {
  return stat(title, percent(used, capacity), `${text(used)} of ${text(capacity)}`, bar(used, capacity));
}

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
export const number = (value) => numbers.format(value);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (used, capacity) => (capacity ? `${Math.round((100 * used) / capacity)}%` : "–");
export const time = (seconds) =>
  seconds && new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function span(seconds) {
  const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, each]) => seconds >= each) ?? ["second", 1];
  return seconds && plural(seconds / size, unit);
}

export function amount(resource, value) {
  const units = ["MiB", "GiB", "TiB", "PiB"];
  let unit = ["_MB", "_GB"].indexOf(resource.slice(-3));
  if (unit < 0) return number(value);
  for (; value >= 1024 && unit < units.length - 1; unit++) value /= 1024;
  return `${number(value)} ${units[unit]}`;
}

const TITLES = new Map([
  ["VCPU", "vCPU"], ["PCPU", "Pinned CPU"], ["MEMORY_MB", "Memory"], ["HUGE_PAGES_2M", "2 MiB pages"],
  ["HUGE_PAGES_1G", "1 GiB pages"], ["DISK_GB", "Disk"], ["VGPU", "vGPU"],
]);
export const resourceTitle = (resource) => TITLES.get(resource) ?? resource;

// A sentence of the server's, with the page's words in place of the names of resource classes.
export function plain(sentence) {
  // "has 4096 MEMORY_MB free, and 8192 is needed" must keep one unit.
  const oneUnit = /(?:and|of|from|to) \d+\b(?! more| [A-Z]{4})/.test(sentence);
  const size = (resource, count) => {
    if (resource === "MEMORY_MB" && (oneUnit || count % 512)) return `${count} MiB of memory`;
    return resource === "MEMORY_MB" ? `${count / 1024} GiB of memory` : `${count} GiB of disk`;
  };
  return sentence
    .replace(/(?<![\w-])(\d+) (MEMORY_MB|DISK_GB)\b/g, (_, count, resource) => size(resource, count))
    .replace(/(?<![\w-])(\d+) VCPU\b/g, (_, count) => `${count} vCPU${count === "1" ? "" : "s"}`)
    .replace(/(?<= )(MEMORY_MB|DISK_GB|VCPU)\b/g, (name) => (name === "VCPU" ? "vCPUs" : TITLES.get(name).toLowerCase()));
}

export function inOrder(resources) {
  return [...new Set([...[...TITLES.keys()].filter((name) => name in resources), ...Object.keys(resources)])];
}

export function amounts(resources) {
  const words = {
    VCPU: " vCPU", PCPU: " pinned CPU", MEMORY_MB: "", HUGE_PAGES_2M: " × 2 MiB pages", HUGE_PAGES_1G: " × 1 GiB pages",
    DISK_GB: " disk",
  };
  return inOrder(resources).map((name) => amount(name, resources[name]) + (words[name] ?? ` ${name}`)).join(", ");
}

export function counted(names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => (count > 1 ? `${count} × ${name}` : name)).join(", ");
}

// So that r2 comes before r10.
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
