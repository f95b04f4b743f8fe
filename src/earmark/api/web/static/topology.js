// A host's NUMA nodes, and the NICs, cores and huge pages of a claim.

import { amount, el, field, links, note, number, select, table } from "./dom.js";

const WHERE = { switch: "below one PCIe switch", node: "on one NUMA node" };
// Each field's name, label and choices.
const CHOICES = [
  ["nearNic", "A NIC for each GPU", [["", "None"], ["switch", "Below its PCIe switch"], ["node", "On its NUMA node"]]],
  ["pinned", "Cores", [["", "Shared"], ["yes", "Pinned"]]],
  ["hugePages", "Huge pages", [["", "None"], ["2M", "2 MiB"], ["1G", "1 GiB"]]],
];

export const localityInputs = (query) =>
  CHOICES.map(([name, label, choices]) => field(label, select(name, choices, query.get(name))));

export const localityOf = ({ nearNic, pinned, hugePages }) =>
  ({ near_nic: nearNic || undefined, pinned: !!pinned || undefined, huge_pages: hugePages || undefined });

// As the kernel lists them: 0-3,8.
function cpuList(cpus) {
  const runs = [];
  for (const cpu of cpus.toSorted((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === cpu - 1) runs.at(-1)[1] = cpu;
    else runs.push([cpu, cpu]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

function cellWords({ node, vcpus, memory_mb: memory, cpus, page_mb: page }) {
  const pins = cpus ? ` on CPUs ${cpuList(cpus)}` : "";
  const pages = page ? ` in pages of ${amount("MEMORY_MB", page)}` : "";
  return `${number(vcpus)} vCPU${pins}, ${amount("MEMORY_MB", memory)}${pages}, on node ${node}`;
}

// For one end of a claim.
export function localityFacts({ guest, nics }, after = "") {
  return [
    ...nics.map(({ gpu, nic, distance }, at) =>
      [`NIC of GPU ${at + 1}${after}`, `${nic} and ${gpu} are ${WHERE[distance] ?? "not near each other"}`]),
    ...(guest?.cells ?? []).map((cell, at) => [`NUMA cell ${at}${after}`, cellWords(cell)]),
    [`Shared CPUs${after}`, guest?.cpus],
  ];
}

export function nodeTable({ name, topology, free_on_nodes: rooms }, claims) {
  const rows = topology.nodes.map(({ id, cores = [], cards = [], huge_pages: pools = {}, ...cpus }) => {
    const room = rooms.find((each) => each.id === id);
    const isHere = (end) => end?.host === name && end.guest?.cells.some((cell) => cell.node === id);
    const pages = Object.entries(pools).map(([size, total]) =>
      `${number(room.free_huge_pages[size])} of ${number(total)} × ${size}`);
    const busyPages = Object.entries(room?.busy_huge_pages ?? {}).map(([size, count]) => `${number(count)} × ${size} pages`);
    const busy = [room?.busy_cpus, ...busyPages].filter(Boolean).join(", ");
    return [
      String(id), cpuList(cores.flat()), room?.free_cpus, busy, cpus.shared_cpus, cpus.reserved_cpus,
      pages.join(", "), cards.join(", "),
      links("claim", claims.filter((claim) => [claim, claim.move].some(isHere)).map((claim) => claim.name)),
    ];
  });
  const headings = ["Node", "Dedicated CPUs", "Free", "Busy", "Shared", "Reserved", "Free huge pages", "Cards", "Claims"];
  return [
    el("h2", {}, "NUMA nodes"), table(headings, rows),
    Object.entries(topology.switches ?? {}).map(([id, cards]) => note(`Below the PCIe switch ${id}: ${cards.join(", ")}`)),
  ];
}
