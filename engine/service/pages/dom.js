// Making elements. A string among the children becomes a text node, so that users' text is never read as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Keeps right-to-left text from reordering what stands around it. */
export const isolated = (text) => element("bdi", { title: text }, text);

export const note = (text) => element("span", { className: "note" }, text);

export const linkButton = (onclick, ...children) =>
  element("button", { type: "button", className: "link", onclick }, ...children);

/** Assigns only a changed value, because assigning moves the caret and wipes a half-typed date. */
export function showValue(input, value) {
  if (input.value !== value) input.value = value;
}

/** Replaces the children, and hands the focus on to the new element with the id of the one that had it. */
export function refill(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...children);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}
