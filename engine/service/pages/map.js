// The view of the map: the hits, the centre of the search, and the density of all the matches.

import { followView, loadDensity } from "./background.js";
import { byId, element, linkButton } from "./dom.js";
import { boxOf, partsOf, shiftsFor } from "./geometry.js";
import { search } from "./searching.js";
import { edit, geoColumn, state, update, watch } from "./state.js";
import { counted, titleOf, valueIn } from "./values.js";

const HIT = "#d9570f", DENSITY = "#2360b0", INK = "#17222e";
const SETTLE_MILLISECONDS = 200;

let map, marks, cells, canvas, tooltip, legend, densityButton;
const markOf = new Map();
// Whether the map is being moved by this module, and not by the user.
let fitting = false;

export function startMap() {
  watch(() => [geoColumn()], (column) => {
    byId("map").hidden = !column;
    // Leaflet is started only now, so that the tile server hears nothing of a visitor without a key.
    if (column && !map) makeMap();
  });
  watch(() => [state.collection], () => map && showWorld());
  watch(() => [state.results], () => map && drawHits());
  watch(() => [state.density], () => map && drawCells());
  watch(() => [state.results, state.density, state.thrifty], () => map && drawLegend());
  watch(() => [state.pointedAt ?? state.selected, state.results], (hit) => map && drawTooltip(hit));
  watch(() => [state.selected], (hit) => map && bringIntoView(hit));
}

function makeMap() {
  const still = { zoomAnimation: false, fadeAnimation: false };
  // A click searches and fits the map, which would fight with a double click's zoom.
  map = L.map("map", { ...still, maxZoom: 18, zoomSnap: 0.25, doubleClickZoom: false });
  map.fitWorld().attributionControl.setPrefix("Leaflet");
  L.control.scale({ imperial: false }).addTo(map);
  // Thousands of cells need a canvas. Its pane lies under the hits'.
  map.createPane("density").style.zIndex = 350;
  canvas = L.canvas({ pane: "density" });
  cells = L.layerGroup().addTo(map);
  marks = L.featureGroup().addTo(map);
  tooltip = L.tooltip({ direction: "top", offset: [0, -6] });
  addLegendAndTiles();
  followView(() => boxOf(map.getBounds()));
  let settling;
  map.on("moveend", () => {
    clearTimeout(settling);
    if (!fitting && !state.thrifty) settling = setTimeout(loadDensity, SETTLE_MILLISECONDS);
  });
  map.on("click", ({ latlng }) => {
    edit({ near: `${latlng.lat.toFixed(5)}, ${latlng.wrap().lng.toFixed(5)}` });
    search({ meant: true });
  });
}

function addLegendAndTiles() {
  legend = element("div", { id: "legend" });
  densityButton = linkButton(loadDensity, "Show density here");
  const tileNote = element("div", { hidden: true }, "The map's background could not be loaded.");
  const box = element("div", { className: "legend" }, legend, densityButton, tileNote);
  L.DomEvent.disableClickPropagation(box);
  Object.assign(L.control({ position: "topright" }), { onAdd: () => box }).addTo(map);
  const { tiles, credit } = byId("map").dataset;
  if (!tiles) return;
  // Leaflet takes the credit as HTML.
  const layer = L.tileLayer(tiles, { attribution: element("span", {}, credit).innerHTML }).addTo(map);
  layer.on("tileerror tileload", ({ type }) => { tileNote.hidden = type === "tileload"; });
}

function layerOf({ type, coordinates }, shift) {
  const place = ([lon, lat]) => [lat, lon + shift];
  // A click on a hit must not also reach the map, where it would move the search.
  const style = { className: "hit", color: HIT, weight: 2, fillColor: HIT, bubblingMouseEvents: false };
  const dot = { ...style, radius: 5.5, color: "#fff", weight: 1.5, fillOpacity: 1 };
  if (type === "Point") return L.circleMarker(place(coordinates), dot);
  if (type === "LineString") return L.polyline(coordinates.map(place), { ...style, weight: 3 });
  return L.polygon(coordinates.map((ring) => ring.map(place)), { ...style, fillOpacity: 0.15 });
}

function drawHits() {
  marks.clearLayers();
  markOf.clear();
  const { hits = [], conditions: { near, radius_m: radius } = {} } = state.results ?? {}, column = geoColumn();
  const parts = new Map(hits.map((hit) => [hit, column ? partsOf(valueIn(hit, column)) : []]));
  const [centre] = partsOf(near), shiftOf = shiftsFor([...parts.values(), centre ?? []].flat());
  if (centre) {
    const position = [near.lat, near.lon + shiftOf(centre)], style = { color: INK, fill: false, interactive: false };
    if (radius) L.circle(position, { ...style, radius, weight: 1, dashArray: "4 4" }).addTo(marks);
    L.circleMarker(position, { ...style, radius: 9, weight: 2 }).addTo(marks);
  }
  // The best hits are drawn last, and so lie on top.
  for (const hit of hits.toReversed().filter((each) => parts.get(each).length)) {
    const mark = L.featureGroup(parts.get(hit).map((part) => layerOf(part, shiftOf(part)))).addTo(marks);
    mark.on("click", () => update({ selected: hit }));
    mark.on("mouseover mouseout", ({ type }) => update({ pointedAt: type === "mouseover" ? hit : null }));
    markOf.set(hit, mark);
  }
  const bounds = L.latLngBounds(centre ? [[near.lat, near.lon + shiftOf(centre)]] : []);
  for (const mark of markOf.values()) bounds.extend(mark.getBounds());
  fit(bounds);
}

const showWorld = () => fit(L.latLngBounds([-90, -180], [90, 180]), 0);

function fit(bounds, margin = 44) {
  fitting = true;
  // The box may have been hidden or resized since Leaflet measured it.
  map.invalidateSize({ pan: false });
  if (bounds.isValid()) map.fitBounds(bounds, { padding: [margin, margin], maxZoom: 13, animate: false });
  fitting = false;
}

function bringIntoView(hit) {
  const bounds = markOf.get(hit)?.getBounds();
  if (bounds && !map.getBounds().intersects(bounds)) map.panTo(bounds.getCenter(), { animate: false });
}

function drawTooltip(hit) {
  const [part] = markOf.get(hit)?.getLayers() ?? [];
  if (!part) return tooltip.remove();
  const position = part.getLatLng?.() ?? part.getBounds().getCenter();
  return tooltip.setLatLng(position).setContent(element("span", {}, titleOf(hit))).addTo(map);
}

function drawCells() {
  cells.clearLayers();
  const found = state.density?.cells ?? [];
  for (const { box, count } of found) {
    const fillOpacity = 0.14 + 0.5 * Math.log(count) / Math.log(found[0].count + 1);
    const style = { renderer: canvas, stroke: false, fillColor: DENSITY, fillOpacity, interactive: false };
    // Cells come within ±180°, and are drawn in the copy of the world that is in view.
    const shift = 360 * Math.round((map.getCenter().lng - box.west) / 360);
    L.rectangle([[box.south, box.west + shift], [box.north, box.east + shift]], style).addTo(cells);
  }
}

function legendText({ cells: found, failure }) {
  if (failure) return `No density. ${failure}`;
  if (!found.length) return "Density: no match in view";
  return `Density: up to ${counted(found[0].count, "match", "matches")} in a cell`;
}

function drawLegend() {
  const { results, density, thrifty } = state, hasDensity = results?.total > 0 && geoColumn()?.type === "point";
  legend.textContent = density ? legendText(density) : "";
  densityButton.hidden = !hasDensity || !(thrifty || density?.failure);
}
