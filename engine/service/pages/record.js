// The view of one record, which covers the table while it is open.

import { byId, element, note } from "./dom.js";
import { rowButtonId } from "./hits.js";
import { columns, state, update, watch } from "./state.js";
import { distance, shown, titleOf, valueIn } from "./values.js";

const MONOSPACED = ["json", "shape", "bytes"];

export function startRecord() {
  byId("close-record").onclick = close;
  addEventListener("keydown", ({ key }) => key === "Escape" && close());
  watch(() => [state.selected], draw);
}

function close() {
  const hit = state.selected;
  if (!hit) return;
  update({ selected: null });
  byId(rowButtonId(hit))?.focus();
}

function contentOf(hit, column) {
  const value = valueIn(hit, column);
  if (column.type === "vector") return [note(`A vector of ${column.dims} numbers, which searches leave out`)];
  if (value === null) return [note("No value")];
  const nodes = shown(hit, column, { brief: false });
  // The local time is shown to the second only.
  return column.type === "timestamp" ? [...nodes, note(`Stored as ${value}`)] : nodes;
}

function linesOf(hit) {
  const added = (name, text) => [element("dt", { className: "added" }, name), element("dd", {}, text)];
  const stored = (column) => [
    element("dt", {}, column.name),
    element("dd", { className: MONOSPACED.includes(column.type) ? "json" : "" }, ...contentOf(hit, column)),
  ];
  const away = hit.distance_m === null ? [] : added("Distance", distance(hit.distance_m));
  return [...added("Record", hit.id), ...away, ...columns().flatMap(stored)];
}

function draw(hit) {
  byId("record").hidden = !hit;
  byId("listing").inert = !!hit;
  byId("record-title").textContent = hit ? titleOf(hit) : "";
  byId("fields").replaceChildren(...(hit ? linesOf(hit) : []));
  byId("fields").scrollTop = 0;
  if (hit) byId("close-record").focus();
}
