// Changing what a node shows while keeping the nodes that stay, and with them the focus and the scroll.

// Give `node` these children. One that it has already is not taken out and put back, unless the order changed.
export function arrange(node, children) {
  const wanted = new Set(children);
  for (const child of [...node.childNodes]) if (!wanted.has(child)) child.remove();
  let next = node.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

// Make the children of `node` look like those of `fresh`.
export function patch(node, fresh) {
  const old = Map.groupBy([...node.childNodes], identity);
  arrange(node, [...fresh.childNodes].map((child) => updated(old.get(identity(child))?.shift(), child)));
}

// Siblings with one identity are paired in order.
function identity(node) {
  return [node.nodeName, node.className, node.dataset?.key, node.href].join("\n");
}

function updated(node, fresh) {
  if (!node) return fresh;
  if (node.isEqualNode(fresh)) return node;
  if (node.nodeType === Node.TEXT_NODE) return fresh;
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    // The content security policy forbids setting a style as an attribute.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  patch(node, fresh);
  return node;
}
