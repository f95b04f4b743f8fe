// Calls to the server. The token lasts as long as the tab, unless its holder asks to stay signed in.

const KEY = "earmark.token";
const USUAL_SECONDS = 15;
const root = new URL("..", import.meta.url);
let session = new AbortController();

export class Refused extends Error {
  constructor(status, problem) {
    super(problem?.detail ?? `The server, or a proxy in front of it, answered with the error ${status}.`);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
export const keepToken = (secret, lasting) => (lasting ? localStorage : sessionStorage).setItem(KEY, secret);

// Aborted when whoever is signed in now signs out.
export const sessionSignal = () => session.signal;

export function endSession() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  session.abort();
  session = new AbortController();
}

export function whenAnotherTabSignsOut(act) {
  addEventListener("storage", (event) => event.key === KEY && !token() && act());
}

// Every failure is an Error whose message can be shown as it is.
export async function get(path, query = {}, seconds = USUAL_SECONDS) {
  const url = new URL(path, root);
  for (const [name, value] of Object.entries(query)) {
    if (value != null && value !== "") url.searchParams.set(name, value);
  }
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), seconds * 1000);
  // With no token of its own the page may still be let in, by a proxy that adds one.
  const headers = token() ? { "X-Auth-Token": token() } : {};
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.any([patience.signal, session.signal]) });
    if (!response.ok) throw new Refused(response.status, await response.json().catch(() => null));
    return await response.json();
  } catch (error) {
    if (error instanceof Refused) throw error;
    if (patience.signal.aborted) throw new Error(`The server did not answer within ${seconds} seconds.`);
    if (error instanceof SyntaxError) throw new Error("The answer was not Earmark's. A proxy may want you to sign in.");
    throw new Error("The server cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
}

export const named = (collection, name, tail = "") => `v1/${collection}/${encodeURIComponent(name)}${tail}`;
