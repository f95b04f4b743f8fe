// GPU requests, as people type and read them, and a host's fabric.

import { amount, amounts, el, links, note, table } from "./dom.js";

const SERIES = ["C", "Q", "MIG", "whole", "B", "A"];
const SMALLEST_MB = 512;

// As on the command line: 2xT4-4Q, T4-4Q x 2 or T4-4Q=2.
function countedOf(text) {
  const found = text.match(/^(?<count>\d+)\s*[x×*]\s*(?<profile>\S.*)$/i)
    ?? text.match(/^(?<profile>.*?\S)(?:\s+x|\s*[×*=])\s*(?<count>\d+)$/i);
  return found ? { profile: found.groups.profile, count: Number(found.groups.count) } : { profile: text };
}

function entryOf(text) {
  const choices = text.split(/\s+or\s+/i).map(countedOf);
  return choices.length > 1 ? { any_of: choices } : choices[0];
}

export function devicesOf({ named, memory, count, models, series, linked }) {
  if (named.length && memory !== undefined) throw new Error("GPU profile: Give this or the least memory, and not both.");
  if (memory < SMALLEST_MB) throw new Error(`GPU memory: That is ${memory} MiB. Did you mean ${memory}G?`);
  if (series.length && memory === undefined) throw new Error("Series: This narrows the least GPU memory, so give that too.");
  const spelt = series.map((given) => SERIES.find((name) => name.toLowerCase() === given.toLowerCase()) ?? given);
  const devices = memory === undefined ? named.map(entryOf) : [{ min_memory_mb: memory, series: spelt }];
  if (!devices.length && (count !== undefined || models.length || linked)) {
    throw new Error("GPU profile: Say which kind of GPU.");
  }
  if (count !== undefined && (devices.length > 1 || (devices[0].count ?? count) !== count)) {
    throw new Error("GPUs: Give the number here or beside each profile, and not both.");
  }
  return devices.map((device) => ({ count, ...device, models, linked }));
}

function requestWords({ profile, any_of: choices = [profile], min_memory_mb: memory, count = 1, series, models, linked }) {
  const times = (what, n) => (n > 1 ? `${n} × ${what}` : what);
  const what = memory
    ? times(`${amount("MEMORY_MB", memory)} or more`, count)
    : choices.map((choice) => times(choice.profile ?? choice, choice.count ?? count)).join(", else ");
  return [what, series && `series ${series.join(" or ")}`, models && `on ${models.join(" or ")}`, linked && "linked"]
    .filter(Boolean).join(", ");
}

export function askedFacts({ asked, parts, fabric_set: set }) {
  const { devices = [], parts: named = {}, traits = [], labels = {} } = asked ?? {};
  const partWords = (name, part) =>
    [amounts(part.resources ?? {}), ...(part.devices ?? []).map(requestWords)].filter(Boolean).join("; ")
    + (Object.hasOwn(parts, name) ? ` on ${parts[name]}` : "");
  return [
    ["Asked for", devices.map(requestWords).join("; ")],
    ["On a host with", [...traits, ...Object.entries(labels).map((pair) => pair.join("="))].join(", ")],
    ...Object.entries(named).map(([name, part]) => [`Part ${name}`, partWords(name, part)]),
    ["Fabric set", set],
  ];
}

export function fabricTable({ strict, sets }, cards) {
  const byAddress = new Map(cards.map((card) => [card.address, card]));
  const rows = Object.entries(sets).map(([id, addresses]) => {
    const some = addresses.flatMap((address) => byAddress.get(address) ?? []);
    const claims = new Set(some.flatMap((card) => card.devices.flatMap((device) => device.claim ?? [])));
    const isFree = some.every((card) => card.state === "up" && !card.devices.length);
    return [id, el("code", {}, addresses.join(" ")), isFree ? "Yes" : "No", links("claim", [...claims])];
  });
  return [
    note(strict ? "The whole cards of a VM are exactly one of these sets." : "A VM's cards come from one set where they can."),
    table(["Set", "Cards", "All free", "Claims"], rows),
  ];
}
