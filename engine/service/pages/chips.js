// The view of the filters that apply, above the results, where they show even if their sections are closed.

import { byId, element, isolated, linkButton } from "./dom.js";
import { OPERATORS, valueLabel } from "./filters.js";
import { search } from "./searching.js";
import { columns, edit, editFilter, state, watch } from "./state.js";

export function startChips() {
  watch(() => [state.collection, state.asked], (_, { json, order }) => {
    const chips = columns().flatMap(chipsOf);
    if (json.trim()) chips.push(chip("JSON filter", () => edit({ json: "" })));
    // A sort that times out takes the table away, and with it the heading that would undo the sort.
    if (order) chips.push(chip(`Sorted by ${order.name}`, () => edit({ order: null })));
    const clearAll = removing(() => edit({ filters: new Map(), json: "", order: null }));
    if (chips.length > 1) chips.push(linkButton(clearAll, "Clear all"));
    byId("chips").replaceChildren(...chips);
  });
}

const removing = (remove) => () => {
  remove();
  search();
};

function chip(text, remove) {
  const properties = { type: "button", className: "chip", ariaLabel: `Remove ${text}`, onclick: removing(remove) };
  return element("button", properties, isolated(text), "×");
}

function chipsOf({ name, type }) {
  const { picked = [], operator = "eq", value, from, to } = state.asked.filters.get(name) ?? {};
  const part = (text, changes) => chip(text, () => editFilter(name, changes));
  return [
    ...picked.map((one) => part(`${name}: ${valueLabel(one)}`, { picked: picked.filter((each) => each !== one) })),
    value && part(`${name} ${OPERATORS[type]?.[operator]} ${value}`, { value: "" }),
    from?.trim() && part(`${name} ≥ ${from}`, { from: "" }),
    to?.trim() && part(`${name} ≤ ${to}`, { to: "" }),
  ].filter(Boolean);
}
