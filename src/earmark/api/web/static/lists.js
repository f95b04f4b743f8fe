// Claims, groups, violations and audit findings, from the native API.

import { get, named } from "./api.js";
import {
  amounts, badge, counted, el, facts, field, fill, isMember, link, links, note, number, plain, select, table, time,
  trouble, waiting,
} from "./dom.js";
import { askedFacts } from "./gpus.js";
import { fleet } from "./store.js";
import { localityFacts } from "./topology.js";

const PAGE = 100;
const AUDIT_SECONDS = 120;
const FINDINGS_SHOWN = 500;
// Each one's name in the query, its label and its placeholder.
const FILTERS = [["project", "Project", "Any"], ["user", "User", "Any"], ["tag", "Tag", "KEY or KEY=VALUE"]];

const tagsOf = (claim) => Object.entries(claim.tags).map((pair) => pair.join("=")).join(", ");

function stateOf({ state, parked_at: parkedAt, eviction }) {
  return [badge(parkedAt ? "parked" : state), eviction && [" ", badge(eviction.overdue ? "overdue" : "evicting")]];
}

export function claimTable(claims, empty) {
  const rows = claims.map((claim) => [
    link("claim", claim.name),
    stateOf(claim),
    [link("host", claim.host), claim.move && [" → ", link("host", claim.move.host)]],
    amounts(claim.resources),
    counted(claim.devices.map((device) => device.profile)),
    links("group", claim.groups),
    claim.project,
    claim.user,
    tagsOf(claim),
  ]);
  return table(["Claim", "State", "Host", "Resources", "Devices", "Groups", "Project", "User", "Tags"], rows, empty);
}

export function violationTable(violations) {
  const rows = violations.map((violation) => [
    badge(violation.hard ? "hard" : "soft"),
    plain(violation.detail),
    link("group", violation.group),
    links("host", violation.hosts),
    links("claim", violation.claims),
  ]);
  return table(["Rule", "What is broken", "Group", "Hosts", "Claims"], rows, "No rule is broken.");
}

export function deviceTable(devices) {
  const code = (text) => text && el("code", {}, text);
  const rows = devices.map((d) => [d.profile, code(d.card), d.start, code(d.address), code(d.uuid)]);
  return table(["Profile", "Card", "First slot", "Function", "UUID"], rows);
}

// The server ends a page early once it has passed over many claims, so an empty one may not be the last.
async function claimPage(query) {
  const page = await get("v1/claims", { ...query, limit: PAGE });
  if (page.claims.length > 0 || !page.next) return page;
  return claimPage({ ...query, after: new URLSearchParams(page.next.split("?")[1]).get("after") });
}

function pager(query, items, next) {
  const to = (after, text) => {
    const changed = new URLSearchParams(query);
    changed.set("after", after);
    return el("a", { class: "button", href: `${location.hash.split("?")[0]}?${changed}` }, text);
  };
  return el("p", { class: "chips" }, !!query.get("after") && to("", "First page"), next && to(items.at(-1).name, "Next page"));
}

export function claimsView(node, _, query, redraw) {
  const states = [["", "Any"], ...["held", "starting", "active"].map((state) => [state, state])];
  const choice = select("state", states, query.get("state"));
  const texts = FILTERS.map(([name, label, placeholder]) =>
    field(label, el("input", { name, placeholder, value: query.get(name), autocomplete: "off", spellcheck: "false" })));
  const form = el("form", { class: "controls", onsubmit: (event) => event.preventDefault() }, field("State", choice), texts);
  const list = el("div", {}, waiting("Loading…"));
  const update = async () => {
    const asked = ["after", "state", ...FILTERS.map(([name]) => name)].map((name) => [name, query.get(name)]);
    const page = await claimPage(Object.fromEntries(asked));
    fill(list, claimTable(page.claims, "There are no such claims."), pager(query, page.claims, page.next));
  };
  form.addEventListener("change", () => {
    query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", `#/claims?${query}`);
    fill(list, waiting("Loading…"));
    redraw();
  });
  const about = isMember()
    ? note(`Those of the project ${fleet.summary.project}, and of any below it.`)
    : note("To see the history of a claim that was released, search for its name.");
  node.append(el("h1", {}, "Claims"), about, form, list);
  return update;
}

export function claimView(node, name) {
  const gone = (error) => (error.status === 404 ? null : Promise.reject(error));
  return async () => {
    const [claim, { events }] = await Promise.all([
      get(named("claims", name)).catch(gone), get(named("claims", name, "/history")),
    ]);
    const history = events.toReversed().map((event) => [time(event.at), event.actor, event.action, plain(event.detail)]);
    fill(node,
      el("h1", {}, claim?.name ?? name, " ", claim ? stateOf(claim) : badge("released")),
      claim && claimFacts(claim),
      claim?.devices.length > 0 && [el("h2", {}, "Devices"), deviceTable(claim.devices)],
      claim?.move?.devices.length > 0 && [el("h2", {}, "Devices after the move"), deviceTable(claim.move.devices)],
      el("h2", {}, "History"),
      table(["When", "Who", "What", "Detail"], history, "Nothing is recorded."));
  };
}

function claimFacts(claim) {
  const { move, override } = claim;
  const providers = Object.entries(claim.allocations).filter(([provider]) => provider !== claim.host);
  return facts([
    ["Host", link("host", claim.host)],
    ["Resources", amounts(claim.resources)],
    ...providers.map(([provider, held]) => [`From ${provider}`, amounts(held)]),
    ...askedFacts(claim),
    ...localityFacts(claim),
    ["Moving to", move && [link("host", move.host), `, with ${amounts(move.resources)}`]],
    ...(move ? localityFacts(move, " after the move") : []),
    ["Moves with", move && links("claim", move.companions)],
    ["Groups", links("group", claim.groups)],
    ["Override", override && `${override.groups.join(", ")}: ${override.reason}`],
    ["Project", claim.project],
    ["User", claim.user],
    ["Tags", tagsOf(claim)],
    ["Owner", claim.owner === "placement" && "The Placement API"],
    ["Request", link("request", claim.request)],
    ["Priority", claim.priority && String(claim.priority)],
    ["Preemptible", claim.preemptible && "Yes"],
    ["Ends", time(claim.ends_at)],
    ["Must leave", claim.eviction && `By ${time(claim.eviction.deadline)}. ${claim.eviction.why}`],
    ["Makes way for", link("request", claim.eviction?.by)],
    ["Parked", time(claim.parked_at)],
    ["Expires", time(claim.expires_at)],
    ["UUID", el("code", {}, claim.uuid)],
  ]);
}

function ruleOf({ policy, scope, max_per_domain: most, labels, traits, tightest }) {
  const hosts = [...Object.entries(labels).map((pair) => pair.join("=")), ...traits].join(", ");
  return {
    "affinity": `All members share one ${[...tightest, scope].join(", else one ")}.`,
    "anti-affinity": `At most ${most} in each ${scope}.`,
    "partition": `Different sets never share a ${scope}.`,
    "host-affinity": `Members stay on hosts with ${hosts}.`,
    "host-anti-affinity": `Members stay off hosts with ${hosts}.`,
  }[policy];
}

const brokenIn = (group) => fleet.summary.violations.filter((violation) => violation.group === group);

export function groupsView(node, _, query) {
  return async () => {
    const { groups, next } = await get("v1/groups", { limit: PAGE, after: query.get("after") });
    const rows = groups.map((group) => [
      [link("group", group.name), brokenIn(group.name).length > 0 && [" ", badge("broken")]],
      `${group.hard ? "hard" : "soft"} ${group.policy}`,
      ruleOf(group),
      number(group.size),
    ]);
    fill(node,
      el("h1", {}, "Groups"),
      table(["Group", "Policy", "Rule", "Members"], rows, "There are no groups."),
      pager(query, groups, next));
  };
}

export function groupView(node, name, query) {
  return async () => {
    const [group, { claims, next }] = await Promise.all([
      get(named("groups", name)), claimPage({ group: name, after: query.get("after") }),
    ]);
    const broken = brokenIn(name);
    fill(node,
      el("h1", {}, group.name, " ", badge(`${group.hard ? "hard" : "soft"} ${group.policy}`)),
      note(ruleOf(group), !group.hard && " It is a preference, so no claim is refused for it."),
      broken.length > 0 && [el("h2", {}, "Violations"), violationTable(broken)],
      el("h2", {}, `Members (${number(group.size)})`),
      claimTable(claims, "It has no members."),
      pager(query, claims, next));
  };
}

export function violationsView(node) {
  return () => {
    const { violations, violation_count: count } = fleet.summary;
    fill(node,
      el("h1", {}, "Violations"),
      note("Rules that stand broken: hardware shrank, a rule was overridden, or the fleet arrived so."),
      violationTable(violations),
      count > violations.length && note(`These are the first of ${number(count)}. earmark violations lists all.`));
  };
}

// An audit visits every claim, so it runs when someone asks, and not at each commit.
export function auditView(node) {
  const list = el("div", { "aria-live": "polite" });
  const again = el("button", { type: "button", onclick: audit }, "Audit again");

  async function audit() {
    fill(list, waiting("Comparing…"));
    try {
      const { findings } = await get("v1/findings", {}, AUDIT_SECONDS);
      const rows = findings.slice(0, FINDINGS_SHOWN).map((finding) => [
        badge(finding.kind),
        [plain(finding.detail), note(plain(finding.proof))],
        link("host", finding.host),
        link("claim", finding.claim),
        finding.repair,
      ]);
      fill(list,
        table(["Kind", "Finding and proof", "Host", "Claim", "Repair"], rows, "The audit found nothing."),
        note(`As of ${time(Date.now() / 1000)}.`,
          findings.length > rows.length && ` These are the first of ${number(findings.length)}.`));
    } catch (error) {
      fill(list, trouble(error.message));
    }
  }

  node.append(el("h1", {}, "Audit"), note("Where the claims disagree with what the hosts' agents report."), list, again);
  audit();
  return () => {};
}
