// Names that may be too long for their place. What they share with their neighbours is cut first.

import { el } from "./dom.js";

const TAIL = 5;

function sharedLength(lists) {
  let length = 0;
  while (length < lists[0].length && lists.every((list) => list[length] === lists[0][length])) length++;
  return length;
}

const wordsOf = (name) => name.match(/[\p{L}\p{N}]+|[^\p{L}\p{N}]+/gu) ?? [];

// Gives a function that draws any one of `names`.
export function nameDrawer(names) {
  const lists = [...new Set(names)].map(wordsOf);
  const before = lists.length > 1 ? sharedLength(lists) : 0;
  const after = lists.length > 1 ? sharedLength(lists.map((words) => words.slice(before).reverse())) : 0;
  const part = (kind, pieces) => pieces.length > 0 && el("span", { class: kind }, pieces.join(""));
  return (name) => {
    const words = wordsOf(name);
    const own = [...words.slice(before, words.length - after).join("")];
    return el("span", { class: "name" },
      part("shared", words.slice(0, before)),
      part("head", own.slice(0, -TAIL)),
      part("tail", own.slice(-TAIL)),
      part("shared", words.slice(words.length - after)));
  };
}
