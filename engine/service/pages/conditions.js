// Turns what the user has entered into the conditions of a search, or throws a Problem that says what to enter.

import { parse, stringify } from "./exactjson.js";
import { Problem } from "./problem.js";
import { columns, geoColumn } from "./state.js";
import { timeCondition } from "./times.js";

// Number() alone would also take "", "0x10" and "Infinity".
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const decimal = (text) => (DECIMAL.test(text) && Number.isFinite(Number(text)) ? Number(text) : NaN);
// Positions that are copied from a web page often have the typographer's minus sign.
const plain = (text) => text.trim().replaceAll("−", "-");
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export const filterInputId = (column, part) => `filter-${columns().indexOf(column)}-${part}`;

export function conditionsOf(draft) {
  const clauses = columns().flatMap((column) => filterClauses(column, draft.filters.get(column.name) ?? {}));
  if (draft.json.trim()) clauses.push(jsonFilter(draft.json));
  return { ...words(draft), ...place(draft), where: clauses.length > 1 ? { $and: clauses } : clauses[0] };
}

function words({ text, exact }) {
  // A space at the end is kept: it tells the service that the last word is finished.
  return text.trim() ? { text: text.trimStart(), prefix: !exact, typos: !exact } : {};
}

function place({ near, radius }) {
  if (!geoColumn()) return {};
  const found = { geo_column: geoColumn().name };
  if (near.trim()) {
    const [lat, lon, ...rest] = plain(near).split(/\s*,\s*|\s+/).map(decimal);
    if (rest.length || !(Math.abs(lat) <= 90 && Math.abs(lon) <= 180)) {
      const text = "Near takes a latitude (−90 to 90) and a longitude (−180 to 180), such as 52.5, 13.4";
      throw new Problem(text, { field: "near" });
    }
    found.near = { lat, lon };
  }
  if (radius.trim()) {
    found.radius_m = 1000 * decimal(radius.trim());
    if (!(found.radius_m >= 0 && found.radius_m < Infinity)) {
      throw new Problem("The radius takes a number of kilometres, such as 2.5", { field: "radius" });
    }
    if (!found.near) throw new Problem("A radius needs a centre. Fill in Near, or click the map.", { field: "near" });
  }
  return found;
}

// Keys in brackets make own properties, even for the name `__proto__`.
function filterClauses(column, filter) {
  const { name, type } = column, { picked = [], operator = "eq", value = "" } = filter, clauses = [];
  if (picked.length) {
    // The values of a facet that are no text come spelled as JSON.
    const values = type === "int" || type === "bool" ? picked.map(parse) : picked;
    clauses.push({ [name]: { [type === "tags" ? "all" : "in"]: values } });
  }
  if (value) clauses.push({ [name]: { [operator]: value } });
  for (const [part, comparison] of [["from", "gte"], ["to", "lte"]]) {
    const text = plain(filter[part] ?? ""), field = filterInputId(column, part);
    if (!text) continue;
    if (type === "timestamp") clauses.push(timeCondition(name, comparison, text, field));
    else clauses.push({ [name]: { [comparison]: bound(column, text, field) } });
  }
  return clauses;
}

function bound({ name, type }, text, field) {
  if (type === "int" && /^[+-]?\d+$/.test(text)) return BigInt(text);
  if (type === "float" && !Number.isNaN(decimal(text))) return decimal(text);
  const wanted = type === "int" ? "a whole number, such as 1000" : "a number, such as 4.5";
  throw new Problem(`The filter on ${name} takes ${wanted}`, { field });
}

function jsonFilter(text) {
  let where;
  try {
    where = parse(text);
    stringify(where); // Refuses 1e999, which has been read as Infinity.
  } catch {
    where = null;
  }
  if (isObject(where)) return withZones(where);
  throw new Problem('The filter must be a JSON object, such as {"rating": {"gte": 4}}', { field: "where" });
}

/** Rewrites plain dates and local times, which the service refuses. It is left to refuse what is malformed. */
function withZones(where) {
  if (!isObject(where)) return where;
  const kept = [], times = [];
  for (const [name, test] of Object.entries(where)) {
    if (name === "$not") kept.push([name, withZones(test)]);
    else if (name.startsWith("$") && Array.isArray(test)) kept.push([name, test.map(withZones)]);
    else if (!columns().some((column) => column.name === name && column.type === "timestamp")) kept.push([name, test]);
    else {
      const tests = isObject(test) ? Object.entries(test) : [["eq", test]];
      if (!tests.length) kept.push([name, test]);
      times.push(...tests.map(([operator, operand]) => timeCondition(name, operator, operand, "where")));
    }
  }
  if (!times.length) return Object.fromEntries(kept);
  return { $and: kept.length ? [Object.fromEntries(kept), ...times] : times };
}
