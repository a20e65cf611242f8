// Which facets to ask for, and which counts to keep.

import { stringify } from "./exactjson.js";
import { columns, state } from "./state.js";

const MAX_FACETS = 32;

export const hasFacet = ({ type }) => ["text", "tags", "bool", "int"].includes(type);

export function wantedFacets() {
  const open = columns().filter((column) => hasFacet(column) && state.sections.has(column.name));
  return open.slice(0, MAX_FACETS).map(({ name }) => name);
}

/** Stands for all of a draft that decides a column's counts, apart from the values ticked in that column. */
function basisOf({ order, filters, ...rest }, name) {
  const entries = columns().map((column) => {
    const { picked = [], ...typed } = filters.get(column.name) ?? {};
    return [typed, column.name === name ? [] : picked];
  });
  return stringify([rest, entries]);
}

/** The page's facets by column, with their `counts` as [value, count], commonest first. `known` ones may be kept. */
export function facetsFrom(page, draft, known = new Map()) {
  return new Map(Object.entries(page.facets ?? {}).map(([name, counted]) => {
    const basis = basisOf(draft, name), earlier = known.get(name);
    // Once a value is ticked, the service counts only that one. Earlier counts keep the others on offer.
    // Ticked tags narrow the search instead of widening it, so their new counts are the right ones.
    const isTags = columns().some((column) => column.name === name && column.type === "tags");
    const onlyTicked = !isTags && draft.filters.get(name)?.picked?.length > 0;
    if (onlyTicked && earlier?.basis === basis && !earlier.onlyTicked) return [name, earlier];
    // An object lists keys that look like numbers in numeric order, whatever order they came in.
    return [name, { basis, onlyTicked, counts: Object.entries(counted).sort((a, b) => b[1] - a[1]) }];
  }));
}

export const withoutTicks = (draft, name) =>
  ({ ...draft, filters: new Map(draft.filters).set(name, { ...draft.filters.get(name), picked: [] }) });
