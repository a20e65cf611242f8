// The view of the search's own fields.

import { byId, showValue } from "./dom.js";
import { search, searchSoon } from "./searching.js";
import { openCollection } from "./session.js";
import { columns, edit, geoColumn, geoColumns, state, update, watch, withoutResults } from "./state.js";
import { oneLine } from "./values.js";

// The part of the draft that each input holds.
const INPUTS = Object.entries({ text: "text", near: "near", radius: "radius", where: "json" });

const options = (names) => names.map((name) => new Option(oneLine(name), name));

export function startForm() {
  for (const [id, part] of INPUTS) {
    byId(id).oninput = ({ target }) => edit({ [part]: target.value });
    // Half a word is worth a search. Half a position or half a filter is not, so those wait until they are left.
    // "change" would miss a field that is searched with and then, still in focus, gets its first text back.
    byId(id).addEventListener(id === "text" ? "input" : "blur", searchSoon);
  }
  byId("exact").onchange = ({ target }) => {
    edit({ exact: target.checked });
    search();
  };
  byId("geo").onchange = ({ target }) => {
    update({ ...withoutResults(), draft: { ...state.draft, geoColumn: target.value } });
    search();
  };
  byId("collection").onchange = ({ target }) => openCollection(target.value);
  byId("search").onsubmit = (event) => {
    event.preventDefault();
    search({ meant: true });
  };
  // Otherwise the press would take the focus from a changed field, which would start a search of its own.
  byId("submit").onmousedown = (event) => event.preventDefault();
  watch(() => [state.collections], (names) => byId("collection").replaceChildren(...options(names)));
  watch(() => [state.chosen], (name) => showValue(byId("collection"), name ?? ""));
  watch(() => [state.collection], drawFields);
  watch(() => [state.draft], drawDraft);
}

function drawFields(collection) {
  const ready = !!collection?.published, hasWords = columns().some((column) => column.search);
  byId("submit").hidden = !ready;
  byId("text").disabled = !ready || !hasWords;
  byId("text").placeholder = !ready ? "" : hasWords ? "Search as you type" : "No column is searched by words";
  byId("exact-field").hidden = !hasWords;
  for (const id of ["near", "radius"]) {
    byId(id).disabled = !ready || !geoColumn();
    byId(`${id}-field`).hidden = !!collection && byId(id).disabled;
  }
  byId("geo-field").hidden = !ready || geoColumns().length < 2;
  byId("geo").replaceChildren(...options(geoColumns().map(({ name }) => name)));
  showValue(byId("geo"), geoColumn()?.name ?? "");
  // Signing in has moved the key's field, which leaves the focus nowhere.
  if (document.activeElement === document.body) byId("text").focus({ preventScroll: true });
}

function drawDraft(draft) {
  for (const [id, part] of INPUTS) showValue(byId(id), draft[part]);
  byId("exact").checked = draft.exact;
}
