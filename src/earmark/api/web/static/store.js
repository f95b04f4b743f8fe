// A row for every host, kept current by a long poll that brings only the hosts that changed.

import { get, sessionSignal } from "./api.js";

const WAIT_SECONDS = 5;
// A poll that takes this much longer than it asked to wait means that the page is no longer live.
const LATE_SECONDS = 5;
// The whole of a large fleet takes a while.
const PATIENCE_SECONDS = 60;
// However busy the fleet is, the page asks no more often than this.
const PAUSE_MS = 1000;
const RETRY_MS = 2000;

// `heardAt` is when the server last answered, in seconds.
export const fleet = { hosts: new Map(), summary: null, heardAt: null };

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function visible() {
  if (!document.hidden) return Promise.resolve();
  return new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

export function forgetFleet() {
  fleet.hosts.clear();
  fleet.summary = null;
}

export async function refresh(wait = 0) {
  const query = { since: fleet.summary?.revision, wait };
  const { hosts, ...summary } = await get("ui/data/fleet", query, PATIENCE_SECONDS);
  if (summary.whole) fleet.hosts.clear();
  for (const [name, state, labels, resources, gpu, models, claims, cardsOut] of hosts) {
    const host = { name, state, labels: new Map(Object.entries(labels)), resources, gpu, models, claims, cardsOut };
    fleet.hosts.set(name, host);
  }
  const changed = summary.revision !== fleet.summary?.revision;
  if (fleet.hosts.size !== summary.count && !summary.whole) {
    // Some host is gone, and only the whole list says which.
    fleet.summary.revision = null;
    return refresh();
  }
  fleet.summary = summary;
  fleet.heardAt = Date.now() / 1000;
  return changed;
}

// Until the session ends, calls `heard(changed)` after each answer and `lost(error)` when there is none.
export async function follow(heard, lost) {
  const session = sessionSignal();
  for (let wait = WAIT_SECONDS; ; ) {
    await pause(wait ? PAUSE_MS : RETRY_MS);
    await visible();
    if (session.aborted) return;
    const late = setTimeout(() => lost(new Error("The server is not answering.")), (wait + LATE_SECONDS) * 1000);
    try {
      heard((await refresh(wait)) || !wait);
      wait = WAIT_SECONDS;
    } catch (error) {
      if (!session.aborted) lost(error);
      wait = 0;
    } finally {
      clearTimeout(late);
    }
  }
}
