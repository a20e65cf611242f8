// The view of the filters: a section for each column, with controls that suit its type, and its facet.

import { loadFacets } from "./background.js";
import { filterInputId } from "./conditions.js";
import { byId, element, isolated, linkButton, note, refill, showValue } from "./dom.js";
import { hasFacet } from "./facets.js";
import { search, searchSoon } from "./searching.js";
import { columns, editFilter, filterOf, state, update, watch } from "./state.js";
import { ZONE } from "./times.js";
import { oneLine, whole } from "./values.js";

const SHORT_LIST = 6, LONG_LIST = 100;
export const OPERATORS = {
  text: { eq: "is", prefix: "starts with", ne: "is not" },
  tags: { eq: "has", prefix: "starts with", ne: "lacks" },
};
const CONTROLS = { text: textControls, tags: textControls, int: range, float: range, timestamp: days, bool: () => [] };

// Spaces that HTML would not show: those at either end, and those in a run.
const UNSEEN_SPACE = /(?<=^| ) | (?= |$)/g;

export const valueLabel = (value) => oneLine(value).replace(UNSEEN_SPACE, "␣") || "(empty text)";

// Sections last as long as their collection, so that an answer does not disturb a user who is typing in one.
let sections = [];

export function startFilters() {
  // On a narrow screen the filters stand above the results, and would push those out of sight.
  const wide = matchMedia("(min-width: 1001px)");
  (wide.onchange = () => { byId("filters").open = wide.matches; })();
  watch(() => [state.collection], () => {
    sections = columns().filter(({ type }) => type in CONTROLS).map(makeSection);
    byId("columns").replaceChildren(...sections.map(({ details }) => details));
  });
  watch(() => [state.collection, state.draft.filters, state.sections, state.facets], () => {
    sections.forEach(drawSection);
  });
}

function control(tag, column, part, label, properties) {
  const made = element(tag, { id: filterInputId(column, part), ariaLabel: `${column.name}: ${label}`, ...properties });
  made.dataset.part = part;
  made.setAttribute("form", "search");
  made.oninput = () => editFilter(column.name, { [part]: made.value });
  made.onchange = made.onblur = searchSoon;
  return made;
}

function textControls(column) {
  const operator = control("select", column, "operator", "comparison");
  operator.append(...Object.entries(OPERATORS[column.type]).map(([value, label]) => new Option(label, value)));
  const value = control("input", column, "value", "value", { autocomplete: "off" });
  return [element("div", { className: "pair" }, operator, value)];
}

// The fields are for text: one for numbers would round a large integer.
function range(column) {
  const input = (part) => control("input", column, part, part, { placeholder: part, autocomplete: "off" });
  return [element("div", { className: "pair" }, input("from"), input("to"))];
}

function days(column) {
  // The browser holds back a search for half a date, and can say why only if the field is in sight.
  const reveal = () => {
    byId("filters").open = true;
    setSection(column.name, "open");
  };
  const input = (part) => control("input", column, part, part, { type: "date", max: "9999-12-31", oninvalid: reveal });
  const labels = [element("label", {}, "From", input("from")), element("label", {}, "To", input("to"))];
  return [element("div", { className: "pair dates" }, ...labels), note(`Whole days in ${ZONE}`)];
}

function setSection(name, shape) {
  const changed = new Map(state.sections);
  if (shape) changed.set(name, shape);
  else changed.delete(name);
  update({ sections: changed });
  loadFacets();
}

function makeSection(column) {
  const counts = element("div", { className: "counts", role: "group", ariaLabel: `${column.name}: values` });
  const summary = element("summary", {}, isolated(column.name), note(column.type));
  summary.onclick = (event) => {
    event.preventDefault();
    setSection(column.name, state.sections.has(column.name) ? null : "open");
  };
  const controls = element("div", { className: "controls" }, ...CONTROLS[column.type](column), counts);
  return { column, counts, details: element("details", {}, summary, controls) };
}

function drawSection({ column, counts, details }) {
  const filter = { operator: "eq", ...filterOf(column.name) };
  details.open = state.sections.has(column.name);
  for (const input of details.querySelectorAll("[data-part]")) showValue(input, filter[input.dataset.part] ?? "");
  refill(counts, details.open && hasFacet(column) ? facetLines(column, filter.picked ?? []) : []);
}

function facetLines(column, picked) {
  const { counts = [], failure } = state.facets.get(column.name) ?? {};
  const isLong = state.sections.get(column.name) === "long";
  const listed = new Map(counts.slice(0, isLong ? LONG_LIST : SHORT_LIST)), all = new Map(counts);
  // A ticked value stays in the list even if nothing matches, or it could not be unticked there.
  for (const value of picked) listed.set(value, all.get(value));
  const lines = Array.from(listed, ([value, count]) => facetLine(column, value, count, picked));
  if (counts.length > SHORT_LIST) {
    const [shape, label] = isLong ? ["open", "Fewer values"] : ["long", "Other values"];
    const toggle = linkButton(() => setSection(column.name, shape), label);
    lines.push(Object.assign(toggle, { id: filterInputId(column, "length") }));
  }
  return failure ? [...lines, note(failure)] : lines;
}

function facetLine(column, value, count, picked) {
  const id = filterInputId(column, `is-${value}`);
  const box = element("input", { type: "checkbox", id, checked: picked.includes(value) });
  box.onchange = () => {
    editFilter(column.name, { picked: box.checked ? [...picked, value] : picked.filter((each) => each !== value) });
    search();
  };
  return element("label", { className: "choice" }, box, isolated(valueLabel(value)), note(count ? whole(count) : ""));
}
