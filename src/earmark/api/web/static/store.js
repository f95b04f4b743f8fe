// A row for every host, kept current by a long poll that brings only the hosts that changed.

import { get } from "./api.js";

const WAIT_SECONDS = 25;
// However busy the fleet is, the page asks no more often than this.
const PAUSE_MS = 1000;
const RETRY_MS = 2000;

export const fleet = { hosts: new Map(), summary: null };

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function visible() {
  if (!document.hidden) return Promise.resolve();
  return new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

export async function refresh(wait = 0) {
  const { hosts, ...summary } = await get("ui/data/fleet", { since: fleet.summary?.revision, wait });
  if (summary.whole) fleet.hosts.clear();
  for (const [name, state, labels, cpu, memory, gpu, models, claims] of hosts) {
    const host = { name, state, labels: new Map(Object.entries(labels)), cpu, memory, gpu, models, claims };
    fleet.hosts.set(name, host);
  }
  const changed = summary.revision !== fleet.summary?.revision;
  if (fleet.hosts.size !== summary.count && !summary.whole) {
    // Some host is gone, and only the whole list says which.
    fleet.summary.revision = null;
    return refresh();
  }
  fleet.summary = summary;
  return changed;
}

// Calls `heard(changed)` after each answer and `lost(error)` after each failure, until that returns false.
export async function follow(heard, lost) {
  for (let wait = WAIT_SECONDS; ; ) {
    await pause(wait ? PAUSE_MS : RETRY_MS);
    await visible();
    try {
      heard((await refresh(wait)) || !wait);
      wait = WAIT_SECONDS;
    } catch (error) {
      if (!lost(error)) return;
      wait = 0;
    }
  }
}
