// Bookings as bars on one axis of time, which begins now.

import { address, el, time } from "./dom.js";

const HOUR = 3600;
const DAY = 24 * HOUR;
const MOST_TICKS = 6;
const STEPS = [HOUR / 4, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY];

// Round times of the reader's own zone.
function ticks(from, to) {
  const least = (to - from) / MOST_TICKS;
  const step = STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  const format = step < DAY ? { weekday: "short", hour: "numeric", minute: "2-digit" } : { month: "short", day: "numeric" };
  const date = new Date(from * 1000);
  date.setHours(0, 0, 0, 0);
  const found = [];
  for (; date / 1000 < to; date.setMinutes(date.getMinutes() + step / 60)) {
    if (date / 1000 > from) found.push([date / 1000, date.toLocaleString(undefined, format)]);
  }
  return found;
}

// Each bar has a name, a start and an end in seconds, a text, and whether it is broken.
export function timeline(bars, now) {
  const from = Math.min(now, ...bars.map((bar) => bar.start));
  const to = from + Math.max(HOUR, ...bars.map((bar) => 1.04 * (bar.end - from)));
  const share = (seconds) => `${((100 * seconds) / (to - from)).toFixed(2)}%`;
  const marks = ticks(from, to).map(([at, text]) => el("span", { style: { left: share(at - from) } }, text));
  const rows = bars.map(({ name, start, end, text, isBroken }) => {
    const about = `${name}: ${text}, from ${time(start)} until ${time(end)}`;
    const style = { left: share(start - from), width: share(end - start) };
    const bar = el("a", { href: address("request", name), title: about, "aria-label": about, style, "data-broken": isBroken });
    return el("div", { class: "lane", "data-key": name }, el("span", {}, name), el("div", {}, bar));
  });
  return el("figure", { class: "panel timeline", "aria-label": "Timeline of bookings" },
    el("div", { class: "ticks", "aria-hidden": "true" }, marks), rows);
}
