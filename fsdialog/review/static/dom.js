// Small helpers for building the page. Strings always become text nodes, never markup.

export const getById = (id) => document.getElementById(id);

/** `createElement("div.a.b", {title: "…"}, child, …)`. Children that are false or null are left out. */
export function createElement(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  return replaceContent(node, ...children);
}

export function replaceContent(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
  return node;
}

/** A button that does what a key does. */
export function createKeyButton(key, keycap, text, kind = "") {
  const button = createElement(`button${kind}`, {}, createElement("kbd", {}, keycap), text);
  button.dataset.key = key;
  return button;
}

/** Spans count code points, whereas a string's indices count UTF-16 units. */
export const sliceText = (text, span) => (span ? [...text].slice(...span).join("") : text);

export const formatCount = (number) => number.toLocaleString("en");

export function formatPercent(share) {
  if (share < 0.005) return "<1%";
  return `${Math.min(99, Math.round(100 * share))}%`;
}
