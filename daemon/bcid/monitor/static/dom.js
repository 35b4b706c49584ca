// Small helpers for the page. Names from the daemon only ever become text nodes or attribute values.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Touches only the children that differ, which saves painting and keeps clicks, tooltips and scrolling intact. */
export function show(parent, ...children) {
  const wanted = children.map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
export const likeliest = (proba) => proba.toSorted((a, b) => b[1] - a[1]);
