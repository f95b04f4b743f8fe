// The queue in its order, the bookings on a timeline, and one request with why it waits.

import { get, named } from "./api.js";
import { amounts, badge, el, facts, fill, link, links, note, number, plain, plural, span, table, time } from "./dom.js";
import { claimTable } from "./lists.js";
import { timeline } from "./timeline.js";

const SHOWN = 100;
const HIDDEN = "another project's";
const HOSTS_NAMED = 4;

function size({ profiles, resources }) {
  const devices = Object.entries(profiles).map(([name, count]) => (count > 1 ? `${count} × ${name}` : name));
  return [...devices, amounts(resources)].filter(Boolean).join(", ");
}

function hostsOf({ held }) {
  const hosts = [...new Set(held.map((room) => room.host))];
  const more = hosts.length - HOSTS_NAMED;
  return [links("host", hosts.slice(0, HOSTS_NAMED)), more > 0 && ` and ${number(more)} more`];
}

function lineTable(requests) {
  const rows = requests.map((request) => [
    [el("span", { class: "place" }, request.place), link("request", request.name)],
    badge(request.state),
    request.project,
    request.priority !== 0 && String(request.priority),
    [size(request), request.duration && note(`for ${span(request.duration)}`)],
    time(request.created_at),
    time(request.expected_start),
    request.why && plain(request.why.detail),
  ]);
  return table(["Request", "State", "Project", "Priority", "Asks for", "Since", "Expected", "Why"], rows, "No request waits.");
}

function bookingTable(bookings) {
  const rows = bookings.map((booking) => [
    link("request", booking.name),
    booking.project,
    time(booking.start),
    span(booking.duration),
    size(booking),
    hostsOf(booking),
    booking.trouble && [badge("broken"), " ", plain(booking.trouble)],
  ]);
  return table(["Booking", "Project", "Start", "For", "Asks for", "Hosts", "Trouble"], rows, "Nothing is booked.");
}

const firstOf = (shown, count, noun) => count > shown.length && note(`These are the first of ${plural(count, noun)}.`);

export function queueView(node) {
  return async () => {
    const { requests, bookings, waiting, booked } = await get("v1/queue", { limit: SHOWN });
    const bars = bookings.map((booking) => ({
      name: booking.name,
      start: booking.start,
      end: booking.start + booking.duration,
      text: size(booking),
      isBroken: !!booking.trouble,
    }));
    fill(node,
      el("h1", {}, "Queue"),
      note("Projects within their guarantee come first. Then priority decides, then the fair share, and then age."),
      lineTable(requests),
      firstOf(requests, waiting, "request"),
      el("h2", {}, "Bookings"),
      bars.length > 0 && timeline(bars, Date.now() / 1000),
      bookingTable(bookings),
      firstOf(bookings, booked, "booking"));
  };
}

export function requestView(node, name) {
  const section = (title, headings, rows) => rows.length > 0 && [el("h2", {}, title), table(headings, rows)];
  return async () => {
    const request = await get(named("requests", name));
    const ahead = (request.why?.ahead ?? []).map((other) => [
      [el("span", { class: "place" }, other.place), link("request", other.name) ?? HIDDEN], other.project, String(other.priority),
    ]);
    const victims = request.victims.map((victim) => [
      link("claim", victim.name) ?? HIDDEN, victim.project, link("host", victim.host),
      [time(victim.deadline), victim.overdue && [" ", badge("overdue")]],
    ]);
    fill(node,
      el("h1", {}, request.name, " ", badge(request.state)),
      requestFacts(request),
      section("Ahead of it", ["Request", "Project", "Priority"], ahead),
      section("Claims that must leave", ["Claim", "Project", "Host", "By"], victims),
      section("Room that is held for it", ["Host", "Room"], request.held.map((room) => [link("host", room.host), size(room)])),
      request.claims.length > 0 && [el("h2", {}, "Claims"), claimTable(request.claims)]);
  };
}

function requestFacts(request) {
  return facts([
    ["Place", request.place && number(request.place)],
    ["Why it waits", request.why && plain(request.why.detail)],
    ["Trouble", request.trouble && plain(request.trouble)],
    ["Asks for", `${size(request)}, in ${plural(request.names.length, "claim")}`],
    ["Project", request.project],
    ["User", request.user],
    ["Priority", request.priority && String(request.priority)],
    ["Preemptible", request.preemptible && (request.requeue ? "Yes, and queued again" : "Yes")],
    ["Evictions", request.evictions && number(request.evictions)],
    ["Start", time(request.start)],
    ["Expected", !request.start && time(request.expected_start)],
    ["Duration", span(request.duration)],
    ["Gives up", time(request.deadline)],
    ["Asked", time(request.created_at)],
    ["Granted", time(request.granted_at)],
    ["Ended", time(request.ended_at)],
  ]);
}
