// Hosts as cells, a panel for each rack. A rack's cells are made when it comes into view.
// The whole map is one stop for Tab, and the arrow keys move within it.

import { address, amount, badge, bar, el, fill, inOrder, naturally, number, percent, plural, resourceTitle } from "./dom.js";
import { nameDrawer } from "./names.js";
import { arrange } from "./patch.js";
import { fleet } from "./store.js";

const CELLS_IN_PANEL = 400;
// The most hosts for each size of cell, and how many of those cells make a row.
const SIZES = [[60, "named", 2], [1500, "large", 8], [Infinity, "small", 10]];
const tip = document.getElementById("tip");

export const heatOf = (share) => (share > 0 ? Math.min(Math.floor(share * 4), 4) + 1 : 0);

// Such as "2 cards failed".
function cardsOut(host) {
  const byState = Map.groupBy(host.cardsOut, (state) => state);
  return [...byState].map(([state, cards]) => `${plural(cards.length, "card")} ${state}`);
}

function shareOf(host, measure) {
  const all = { ...host.resources, gpu: host.gpu };
  const pairs = measure === "fullest" ? Object.values(all) : [all[measure] ?? []];
  const shares = pairs.filter(([, capacity]) => capacity).map(([used, capacity]) => used / capacity);
  return shares.length ? Math.max(...shares) : null;
}

export class HeatMap {
  #panels = [];
  #layout = null;
  #measure = null;
  #broken = new Set();
  #size = SIZES[0];
  #stop = null;
  #explained = null;
  #panelOf = new WeakMap();
  #watcher = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      const panel = this.#panelOf.get(target);
      if ((panel.inView = isIntersecting)) this.#paint(panel);
    }
  }, { rootMargin: "400px" });

  node = el("div", {
    class: "map", role: "group", "aria-label": "Hosts. Use the arrow keys to move among them.",
    onkeydown: (event) => this.#move(event),
    onfocusin: ({ target }) => (this.#setStop(target), this.#explain(target)),
    onmouseover: ({ target }) => this.#explain(target.closest("a")),
    onfocusout: () => (tip.hidden = true),
    onmouseleave: () => (tip.hidden = true),
  });

  draw(hosts, by, measure) {
    this.#measure = measure;
    this.#broken = new Set(fleet.summary.broken_hosts);
    const layout = this.#layout;
    const stays = layout?.by === by && layout.racks.size === hosts.length
      && hosts.every((host) => layout.racks.get(host.name) === (host.labels.get(by) ?? null));
    if (!stays) this.#arrange(hosts, by);
    for (const panel of this.#panels) if (panel.inView) this.#paint(panel);
    if (!tip.hidden) this.#explain(this.#explained);
  }

  #arrange(hosts, by) {
    const focused = this.node.contains(document.activeElement) && document.activeElement.dataset.name;
    const racks = new Map(hosts.map((host) => [host.name, host.labels.get(by) ?? null]));
    const members = new Map();
    for (const [name, rack] of racks) (members.get(rack) ?? members.set(rack, []).get(rack)).push(name);
    this.#layout = { by, racks };
    this.#size = SIZES.find(([most]) => hosts.length <= most);
    // Panels and cells that stay are kept, so that neither the focus nor the scroll moves.
    const old = new Map(this.#panels.map((panel) => [panel.key, panel]));
    this.#panels = [];
    const titles = [...members.keys()].filter((rack) => rack !== null).sort(naturally);
    const drawTitle = nameDrawer(titles);
    for (const rack of members.has(null) ? [...titles, null] : titles) {
      const names = members.get(rack).sort(naturally);
      for (let at = 0; at < names.length; at += CELLS_IN_PANEL) {
        const key = JSON.stringify([by, rack, at]);
        const panel = old.get(key) ?? this.#newPanel(key);
        old.delete(key);
        fill(panel.title, rack === null ? `No ${by}` : drawTitle(rack), at > 0 && " (continued)");
        panel.title.title = rack ?? "";
        this.#seat(panel, names.slice(at, at + CELLS_IN_PANEL));
      }
    }
    for (const panel of old.values()) this.#watcher.unobserve(panel.node);
    this.node.dataset.size = this.#size[1];
    arrange(this.node, this.#panels.map((panel) => panel.node));
    const home = this.#panels.find((panel) => panel.names.includes(focused));
    if (home) this.#cell(home, home.names.indexOf(focused)).focus({ preventScroll: true });
    else if (hosts.length && !this.node.contains(this.#stop)) this.#setStop(this.#cell(this.#panels[0], 0));
  }

  #newPanel(key) {
    const panel = { key, title: el("span"), summary: el("span", { class: "note" }), cells: el("div", { class: "cells" }) };
    panel.node = el("section", { class: "panel rack" }, el("h2", {}, panel.title, panel.summary), panel.cells);
    this.#panelOf.set(panel.node, panel);
    this.#watcher.observe(panel.node);
    return panel;
  }

  #seat(panel, names) {
    const columns = this.#size[2];
    panel.names = names;
    panel.cells.style.setProperty("--columns", columns);
    panel.cells.style.setProperty("--rows", Math.ceil(names.length / columns));
    panel.drawName = this.#size[1] === "named" && nameDrawer(names);
    this.#panels.push(panel);
    if (panel.cells.firstChild) this.#makeCells(panel);
  }

  #makeCells({ names, cells }) {
    const old = new Map([...cells.children].map((cell) => [cell.dataset.name, cell]));
    const made = (name) => el("a", { class: "host", href: address("host", name), tabindex: -1, "data-name": name });
    arrange(cells, names.map((name) => old.get(name) ?? made(name)));
  }

  #cell(panel, at) {
    this.#paint(panel);
    return panel.cells.children[at];
  }

  #paint(panel) {
    const { names, cells, summary, drawName } = panel;
    if (!cells.firstChild) this.#makeCells(panel);
    const hosts = names.map((name) => fleet.hosts.get(name));
    // The store may be ahead of the layout for a moment.
    if (hosts.includes(undefined)) return;
    const shares = hosts.map((host) => shareOf(host, this.#measure));
    hosts.forEach((host, at) => this.#paintCell(cells.children[at], host, shares[at], drawName));
    const known = shares.filter((share) => share !== null);
    const mean = percent(known.reduce((sum, share) => sum + share, 0), known.length);
    summary.textContent = this.#size[1] === "named" ? `${plural(names.length, "host")} · ${mean}` : mean;
  }

  #paintCell(cell, host, share, drawName) {
    const broken = this.#broken.has(host.name);
    const use = share === null ? "none" : percent(share, 1);
    Object.assign(cell.dataset, { state: host.state, heat: share === null ? "none" : heatOf(share) });
    cell.toggleAttribute("data-broken", broken);
    cell.toggleAttribute("data-cards-out", host.cardsOut.length > 0);
    const troubles = [...cardsOut(host), ...(broken ? ["with a violation"] : [])];
    cell.ariaLabel = [host.name, host.state, `${use} used`, ...troubles].join(", ");
    if (!drawName) return cell.replaceChildren();
    fill(cell,
      el("strong", {}, drawName(host.name)),
      el("small", {}, [plural(host.claims, "VM"), ...host.models].join(" · ")),
      el("span", { class: "figure" }, host.state === "up" ? (share === null ? "–" : use) : host.state));
  }

  #setStop(cell) {
    if (this.#stop) this.#stop.tabIndex = -1;
    (this.#stop = cell).tabIndex = 0;
  }

  #move(event) {
    if (event.key === "Escape") tip.hidden = true;
    const panel = this.#panelOf.get(event.target.closest(".rack"));
    const [columns, at] = [this.#size[2], panel.names.indexOf(event.target.dataset.name)];
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
    const place = this.#panels.indexOf(panel);
    const [before, after] = [this.#panels[place - 1], this.#panels[place + 1]];
    const to = at + steps[event.key];
    let target;
    if (event.key === "Home") target = [this.#panels[0], 0];
    else if (event.key === "End") target = [this.#panels.at(-1), this.#panels.at(-1).names.length - 1];
    else if (event.key === "PageUp") target = [before, 0];
    else if (event.key === "PageDown" || to >= panel.names.length) target = [after, 0];
    else if (to < 0) target = [before, before?.names.length - 1];
    else if (event.key in steps) target = [panel, to];
    if (!target || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (target[0]) this.#cell(...target).focus();
  }

  #explain(cell) {
    this.#explained = cell;
    const host = cell?.isConnected && fleet.hosts.get(cell.dataset.name);
    if ((tip.hidden = !host)) return;
    const line = (title, [used, capacity], text) =>
      capacity > 0 && [el("span", {}, title), bar(used, capacity), el("span", {}, `${text(used)} of ${text(capacity)}`)];
    fill(tip,
      el("strong", {}, host.name, " ", badge(host.state)),
      el("div", { class: "lines" },
        line("GPU", host.gpu, number),
        inOrder(host.resources).map((name) => line(resourceTitle(name), host.resources[name], (n) => amount(name, n)))),
      el("span", { class: "note" }, [plural(host.claims, "claim"), ...host.models, ...cardsOut(host)].join(" · ")));
    const box = cell.getBoundingClientRect();
    const fitsBelow = box.bottom + tip.offsetHeight + 16 < innerHeight;
    tip.style.left = `${scrollX + Math.max(8, Math.min(box.left, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${scrollY + (fitsBelow ? box.bottom + 6 : box.top - tip.offsetHeight - 6)}px`;
  }
}
