// Calls to the server. The token lasts as long as the tab, unless its holder asks to stay signed in.

const KEY = "earmark.token";
const root = new URL("..", import.meta.url);

export class Refused extends Error {
  constructor(status, problem) {
    super(problem?.detail ?? `The server answered ${status}.`);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
export const keepToken = (secret, lasting) => (lasting ? localStorage : sessionStorage).setItem(KEY, secret);

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

export async function get(path, query = {}, signal = undefined) {
  const url = new URL(path, root);
  for (const [name, value] of Object.entries(query)) {
    if (value != null && value !== "") url.searchParams.set(name, value);
  }
  // With no token of its own the page may still be let in, by a proxy that adds one.
  const response = await fetch(url, { headers: token() ? { "X-Auth-Token": token() } : {}, signal });
  if (!response.ok) throw new Refused(response.status, await response.json().catch(() => null));
  return response.json();
}

export const named = (collection, name, tail = "") => `v1/${collection}/${encodeURIComponent(name)}${tail}`;
