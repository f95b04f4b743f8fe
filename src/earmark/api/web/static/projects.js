// Projects: use against quota, and how it has gone over time.

import { get, named } from "./api.js";
import { amount, bar, el, facts, fill, link, note, number, resourceTitle, stat, table, time } from "./dom.js";

const PAGE = 500;
const DAY = 24 * 3600;
// For each number of days that can be shown, the seconds in a column.
const PERIODS = new Map([[1, 900], [7, 2 * 3600], [30, DAY / 3], [365, 4 * DAY]]);
// Accounts take long to add up and change slowly, so they are not read again at each commit.
const FRESH_SECONDS = 60;
const USAGE_SECONDS = 120;
const BANDS = 6;
const FIRST_KEYS = ["GPU", "VCPU", "MEMORY_MB"];

const keysOf = (...maps) => {
  const keys = new Set(maps.flatMap((map) => Object.keys(map)));
  return [...FIRST_KEYS.filter((key) => keys.has(key)), ...[...keys].filter((key) => !FIRST_KEYS.includes(key)).sort()];
};
const parts = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const quantity = (key, value) => (/_[MG]B$/.test(key) ? amount(key, value) : parts.format(value));

function quotaOf(project, key) {
  const [used = 0, borrowed, limit, guarantee] = ["used", "borrowed", "limit", "guarantee"].map((field) => project[field][key]);
  const words = [
    limit !== undefined && `limit ${quantity(key, limit)}`,
    guarantee !== undefined && `guaranteed ${quantity(key, guarantee)}`,
    borrowed && `${quantity(key, borrowed)} preemptible`,
  ];
  // Going past a guarantee breaks no rule, so it fills the bar and no more.
  const drawing = limit !== undefined ? bar(used, limit) : guarantee > 0 && bar(Math.min(used, guarantee), guarantee);
  return { figure: quantity(key, used), words: words.filter(Boolean).join(", ") || "no quota", drawing };
}

function inTreeOrder(projects) {
  const names = new Set(projects.map((project) => project.name));
  const children = Map.groupBy(projects, (project) => (names.has(project.parent) ? project.parent : null));
  const below = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((project) => [[project, depth], ...below(project.name, depth + 1)]);
  return below(null, 0);
}

function projectTable(projects, empty) {
  const rows = inTreeOrder(projects).map(([project, depth]) => {
    const keys = keysOf(project.limit, project.guarantee);
    const quotas = (keys.length ? keys : keysOf(project.used).slice(0, 2)).map((key) => {
      const { figure, words, drawing } = quotaOf(project, key);
      return el("div", { "data-key": key }, el("span", {}, `${resourceTitle(key)} `, el("strong", {}, figure)), drawing, note(words));
    });
    const name = el("span", { class: "indented", style: { "--depth": depth } }, link("project", project.name));
    return [name, el("div", { class: "quotas" }, quotas.length ? quotas : note("No quota, and no claims."))];
  });
  return table(["Project", "Use against quota"], rows, empty);
}

// The first page is enough to show. A member's may be empty while the server passes over other projects.
async function projectPage(query) {
  const page = await get("v1/projects", { ...query, limit: PAGE });
  if (page.projects.length > 0 || !page.next) return page;
  return projectPage({ ...query, after: new URLSearchParams(page.next.split("?")[1]).get("after") });
}

function choices(query, name, chosen, options) {
  return el("p", { class: "chips" }, options.map(([value, text]) => {
    const changed = new URLSearchParams(query);
    changed.set(name, value);
    const href = `${location.hash.split("?")[0]}?${changed}`;
    return el("a", { class: "button", href, "aria-current": value === chosen && "true" }, text);
  }));
}

// Returns what draws the use over time and the hours of each project or user.
function historyOf(query, by, project) {
  const days = PERIODS.has(Number(query.get("days"))) ? Number(query.get("days")) : 30;
  const step = PERIODS.get(days);
  let found = null;
  let readAt = -Infinity;
  return async () => {
    const now = Date.now() / 1000;
    if (now - readAt > FRESH_SECONDS) {
      const from = Math.ceil((now - days * DAY) / step) * step;
      found = await get("v1/usage", { by, project, from, step }, USAGE_SECONDS);
      readAt = now;
    }
    const keys = keysOf(...found.usage.map((row) => row.hours));
    const key = keys.includes(query.get("key")) ? query.get("key") : keys[0];
    const periods = [...PERIODS.keys()].map((count) => [count, count === 1 ? "1 day" : `${count} days`]);
    return [
      el("h2", {}, "History"),
      el("div", { class: "choices" },
        choices(query, "key", key, keys.map((each) => [each, resourceTitle(each)])), choices(query, "days", days, periods)),
      key && chart(found, key, by),
      hoursTable(found, keys.filter((each) => each === key || FIRST_KEYS.includes(each)), by),
      found.next && note("There are more than these. earmark usage lists all."),
    ];
  };
}

function chart({ usage, from, to, step }, key, by) {
  const rows = usage.filter((row) => row.hours[key]).sort((one, other) => other.hours[key] - one.hours[key]);
  const bands = rows.slice(0, BANDS).map((row) => [row.name ?? `No ${by}`, [row]]);
  if (rows.length > BANDS) bands.push([`${number(rows.length - BANDS)} more`, rows.slice(BANDS)]);
  const means = rows[0].steps[key].map((_, at) => {
    const hours = Math.min(step, to - from - at * step) / 3600;
    return bands.map(([, some]) => some.reduce((sum, row) => sum + row.steps[key][at], 0) / hours);
  });
  const totals = means.map((column) => column.reduce((sum, mean) => sum + mean, 0));
  const peak = Math.max(...totals);
  const columns = means.map((column, at) =>
    el("div", { title: `${time(from + at * step)}: ${quantity(key, totals[at])}` }, column.map((mean, band) =>
      mean > 0 && el("span", { "data-band": band, style: { height: `${(100 * mean) / peak}%` } }))));
  const about = `${resourceTitle(key)} in use, on average. The highest column is ${quantity(key, peak)}.`;
  return el("figure", { class: "panel history" },
    el("figcaption", { class: "note" }, about),
    el("div", { class: "columns", role: "img", "aria-label": about }, columns),
    el("div", { class: "ends note" }, el("span", {}, time(from)), el("span", {}, time(to))),
    el("p", { class: "chips" }, bands.map(([name], band) => el("span", { class: "band" }, el("i", { "data-band": band }), name))));
}

function hoursTable({ usage }, keys, by) {
  const hours = (key, value) => value && parts.format(Number((key === "MEMORY_MB" ? value / 1024 : value).toFixed(2)));
  const rows = usage.map((row) => [row.name ?? `No ${by}`, ...keys.map((key) => hours(key, row.hours[key]))]);
  const headings = keys.map((key) => (key === "MEMORY_MB" ? "GiB-hours of memory" : `${resourceTitle(key)}-hours`));
  return table([by === "user" ? "User" : "Project", ...headings], rows, "Nothing was used in this time.");
}

export function projectsView(node, _, query) {
  const history = historyOf(query, "project");
  return async () => {
    const [{ projects, next }, past] = await Promise.all([projectPage({ after: query.get("after") }), history()]);
    const more = next && `#/projects?${new URLSearchParams({ after: projects.at(-1).name })}`;
    fill(node,
      el("h1", {}, "Projects"),
      note("A project's use counts that of the projects below it. A slice counts as its share of the card."),
      projectTable(projects, "No project is declared, so no claim is refused for quota."),
      more && el("p", { class: "chips" }, el("a", { class: "button", href: more }, "Next page")),
      past);
  };
}

export function projectView(node, name, query) {
  const history = historyOf(query, "user", name);
  return async () => {
    const [project, { projects }, past] = await Promise.all([get(named("projects", name)), projectPage({ within: name }), history()]);
    const below = projects.filter((each) => each.name !== name);
    const stats = keysOf(project.limit, project.guarantee, project.used).map((key) => {
      const { figure, words, drawing } = quotaOf(project, key);
      return stat(resourceTitle(key), figure, words, drawing);
    });
    fill(node,
      el("h1", {}, project.name),
      stats.length > 0 && el("div", { class: "stats project" }, stats),
      facts([
        ["Parent", link("project", project.parent)],
        ["Weight", parts.format(project.weight)],
        ["Highest priority for members", String(project.max_priority)],
        ["Claims", el("a", { href: `#/claims?${new URLSearchParams({ project: name })}` }, "List them")],
      ]),
      below.length > 0 && [el("h2", {}, "Projects below it"), projectTable(below)],
      past);
  };
}
