// The view of the table of hits.

import { byId, element, linkButton, refill } from "./dom.js";
import { search, showMore } from "./searching.js";
import { columns, edit, geoColumn, state, update, watch } from "./state.js";
import { counted, distance, oneLine, shown, whole } from "./values.js";

const SORTABLE = ["text", "int", "float", "bool", "timestamp"];

export const rowButtonId = (hit) => `hit-${state.results.hits.indexOf(hit)}`;

export function startHits() {
  byId("more").onclick = showMore;
  watch(() => [state.results?.request], startTable);
  watch(() => [state.results], addRows);
  watch(() => [state.results, state.busy], drawCaptions);
}

/** The columns of the table. Those that are `added` look different, as a record may have its own `id` or `score`. */
function tableColumns({ near, text }) {
  const opener = (hit) =>
    Object.assign(linkButton(null, oneLine(hit.id)), { id: rowButtonId(hit), title: "Show the record" });
  const stored = columns().filter((column) => column !== geoColumn() && column.type !== "vector");
  const measure = (name, show) => ({ name, className: "added number", cell: (hit) => [show(hit) ?? ""] });
  return [
    { name: "Record", className: "added", cell: (hit) => [opener(hit)] },
    near && measure("Distance", (hit) => (hit.distance_m === null ? null : distance(hit.distance_m))),
    ...stored.map((column) => ({
      name: column.name,
      className: column.type === "int" || column.type === "float" ? "number" : "",
      sortable: SORTABLE.includes(column.type),
      cell: (hit) => shown(hit, column, { brief: true }),
    })),
    text && measure("Score", (hit) => hit.score?.toFixed(2)),
  ].filter(Boolean);
}

function heading({ name, className, sortable }, index) {
  if (!sortable) return element("th", { className, scope: "col" }, name);
  const { order } = state.results.draft, sorted = order?.name === name;
  const sort = () => {
    edit({ order: sorted && order.descending ? null : { name, descending: sorted } });
    search();
  };
  const button = Object.assign(linkButton(sort, name), { id: `sort-${index}`, title: "Sort by this column" });
  const ariaSort = !sorted ? null : order.descending ? "descending" : "ascending";
  return element("th", { className, scope: "col", ariaSort }, button);
}

function startTable(request) {
  const head = request && element("thead", {}, element("tr", {}, ...tableColumns(request).map(heading)));
  refill(byId("hits"), state.results?.hits.length || state.results?.cursor ? [head, element("tbody")] : []);
  byId("rows").scrollTop = 0;
}

function addRows(results) {
  const [body] = byId("hits").tBodies;
  if (!body) return;
  const layout = tableColumns(results.request);
  for (const hit of results.hits.slice(body.rows.length)) {
    const row = element("tr", {}, ...layout.map(({ className, cell }) => element("td", { className }, ...cell(hit))));
    row.onclick = () => update({ selected: hit });
    row.onmouseenter = () => update({ pointedAt: hit });
    row.onmouseleave = () => update({ pointedAt: null });
    body.append(row);
  }
}

function emptyText(results, busy) {
  if (!results) return busy ? "Searching…" : "No results to show.";
  if (results.total) return "";
  const { text, where, near } = results.conditions;
  if (text || where || near) return "Nothing matches. Try fewer words or filters, or a wider radius.";
  return "This collection has no records yet.";
}

function drawCaptions(results, busy) {
  byId("summary").textContent = results ? counted(results.total, "record matches", "records match") : "";
  byId("shown").textContent = results?.cursor ? `Showing ${whole(results.hits.length)}` : "";
  byId("no-hits").textContent = emptyText(results, busy);
  byId("no-hits").hidden = !byId("no-hits").textContent;
  // Not `disabled`, which would take the focus from someone who pages with the keyboard.
  Object.assign(byId("more"), {
    hidden: !results?.cursor,
    ariaDisabled: String(!!busy),
    textContent: busy === "paging" ? "Loading…" : "More",
  });
}
