"use strict";
// Users' text reaches the page through textContent alone. The key is kept in memory only.

const PAGE = 25, HOURS = 24, MAX_PRECISION = 8;
const byId = (id) => document.getElementById(id);
const whole = (number) => Math.round(number).toLocaleString("en");
let key, columns = [], asked, cursor, latest = 0, latestDensity = 0, map, density, marks;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function call(path, body) {
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "This key is unknown or revoked." : answer.message);
  return answer;
}

const inCollection = (path, body) => call(`collections/${encodeURIComponent(byId("collection").value)}${path}`, body);
const geoColumn = () => columns.find((column) => column.type === "point" || column.type === "shape");

function reporting(action, clears = true) {
  return async (event) => {
    event?.preventDefault?.();
    if (clears) byId("message").hidden = true;
    try {
      await action(event);
    } catch (error) {
      Object.assign(byId("message"), { textContent: error.message, hidden: false });
    }
  };
}

function makeMap() {
  map = L.map("map", { preferCanvas: true, maxZoom: 18, zoomSnap: 0.25, zoomAnimation: false }).fitWorld();
  map.attributionControl.setPrefix("Leaflet");
  const { tiles, credit } = byId("map").dataset;
  if (tiles) L.tileLayer(tiles, { attribution: element("span", credit).innerHTML }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  const legend = L.control({ position: "topright" });
  legend.onAdd = () => Object.assign(element("div", "", "legend"), { id: "legend" });
  legend.addTo(map);
  density = L.layerGroup().addTo(map);
  marks = L.featureGroup().addTo(map);
  map.on("moveend", reporting(drawDensity, false));
  map.on("click", reporting(({ latlng }) => {
    byId("near").value = `${latlng.lat.toFixed(5)}, ${latlng.wrap().lng.toFixed(5)}`;
    return search(false);
  }));
}

async function drawDensity() {
  const turn = ++latestDensity, view = map.getBounds();
  let cells = [];
  if (asked && geoColumn()?.type === "point") {
    const box = {
      south: Math.max(view.getSouth(), -90), north: Math.min(view.getNorth(), 90),
      west: view.getWest(), east: view.getEast(),
    };
    // About fifty cells across. Each character of a geohash halves the longitude two and a half times.
    const precision = Math.min(MAX_PRECISION, Math.max(1, Math.round(Math.log2(360 * 50 / Math.min(box.east - box.west, 360)) / 2.5)));
    ({ cells } = await inCollection("/cells", { precision, box, where: asked.where, geo_column: geoColumn().name }));
  }
  if (turn !== latestDensity) return;
  density.clearLayers();
  for (const { box, count } of cells) {
    const fillOpacity = 0.08 + 0.5 * Math.log(count) / Math.log(cells[0].count + 1);
    const style = { stroke: false, fillColor: "#2563b0", fillOpacity, interactive: false };
    // Cells come within ±180°, and are drawn in the copy of the world that is in view.
    const shift = 360 * Math.round((view.getCenter().lng - box.west) / 360);
    L.rectangle([[box.south, box.west + shift], [box.north, box.east + shift]], style).addTo(density);
  }
  marks.bringToFront();
  byId("legend").textContent = cells.length ? `Density: up to ${whole(cells[0].count)} records in a cell` : "";
}

function conditions() {
  const found = { text: byId("text").value.trim() || null, geo_column: geoColumn()?.name };
  const near = byId("near").value.trim(), radius = byId("radius").value, where = byId("where").value.trim();
  if (near) {
    const numbers = near.split(/\s*,\s*|\s+/).map(Number);
    if (numbers.length !== 2 || numbers.some(Number.isNaN)) throw new Error("Near takes a latitude and a longitude, such as 52.5, 13.4");
    found.near = { lat: numbers[0], lon: numbers[1] };
  }
  if (radius) found.radius_m = radius * 1000;
  try {
    if (where) found.where = JSON.parse(where);
  } catch {
    throw new Error('The filter must be JSON, such as {"rating": {"gte": 4}}');
  }
  return found;
}

function cell(tag, value, isNumber) {
  const text = value === null || value === undefined ? "" : typeof value === "object" ? JSON.stringify(value) : value;
  return Object.assign(element(tag, text, isNumber ? "number" : ""), { title: text });
}

function tableColumns() {
  const shown = columns.filter((column) => column !== geoColumn() && column.type !== "vector");
  return [
    ["id", (hit) => hit.id, false],
    ...shown.map(({ name, type }) => [name, (hit) => hit.properties[name], type === "int" || type === "float"]),
    ...(asked.near ? [["distance, m", (hit) => whole(hit.distance_m), true]] : []),
    ...(asked.text ? [["score", (hit) => hit.score.toFixed(2), true]] : []),
  ];
}

function showPage(page) {
  const titled = columns.find((column) => column.search);
  for (const hit of page.features) {
    const row = byId("hits").tBodies[0].insertRow();
    row.append(...tableColumns().map(([, read, isNumber]) => cell("td", read(hit), isNumber)));
    if (!hit.geometry) continue;
    const mark = L.geoJSON(hit, {
      style: { color: "#c2570c", weight: 1.5, fillOpacity: hit.geometry.type === "Point" ? 0.9 : 0.15 },
      pointToLayer: (_, position) => L.circleMarker(position, { radius: 4 }),
    });
    mark.bindTooltip(element("span", hit.properties[titled?.name] ?? hit.id)).addTo(marks);
    row.onmouseenter = () => mark.openTooltip();
    row.onmouseleave = () => mark.closeTooltip();
    row.onclick = () => map.panTo(mark.getBounds().getCenter());
  }
  cursor = page.cursor;
  byId("more").hidden = !cursor;
}

async function search(fit = true) {
  const turn = ++latest, wanted = conditions();
  const page = await inCollection("/search", { ...wanted, limit: PAGE, format: "geojson" });
  const { count } = await inCollection("/count", wanted);
  if (turn !== latest) return;
  asked = wanted;
  const head = element("tr");
  head.append(...tableColumns().map(([name, , isNumber]) => cell("th", name, isNumber)));
  byId("hits").replaceChildren(element("tbody"));
  byId("hits").createTHead().append(head);
  byId("summary").textContent = count === 1 ? "1 record matches" : `${whole(count)} records match`;
  marks.clearLayers();
  showPage(page);
  if (asked.near) L.circleMarker([asked.near.lat, asked.near.lon], { radius: 7, color: "#1c2733", fill: false }).addTo(marks);
  if (fit && marks.getLayers().length) map.fitBounds(marks.getBounds().pad(0.3), { maxZoom: 13, animate: false });
  else await drawDensity();
  await drawCharts();
}

async function more() {
  const turn = latest;
  byId("more").hidden = true;
  const page = await inCollection("/search", { ...asked, limit: PAGE, format: "geojson", after: cursor });
  if (turn === latest) showPage(page);
}

function bar(label, figure, share) {
  const row = element("div", "", "bar"), track = element("i"), fill = element("b");
  fill.style.width = `${Math.min(100, 100 * share)}%`;
  track.append(fill);
  row.append(element("span", label), element("span", figure), ...(share === null ? [] : [track]));
  return row;
}

async function drawCharts() {
  const [usage, report] = await Promise.all([call("usage"), call("report?top=6")]);
  const mib = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  const use = (label, used, limit, show) =>
    limit === null ? bar(label, `${show(used)}, no limit`, null) : bar(label, `${show(used)} of ${show(limit)}`, used / limit);
  byId("tenant").textContent = usage.tenant;
  byId("usage").replaceChildren(
    use("Records", usage.records, usage.quota.max_records, whole),
    use("Size", usage.bytes, usage.quota.max_bytes, mib),
  );
  const nothing = report.enabled ? "None yet." : "Analytics are off.";
  for (const [id, counts] of [["queries", report.top_queries], ["empty", report.empty_queries], ["cells", report.top_cells]]) {
    const bars = counts.map(([what, count]) => bar(what, whole(count), count / counts[0][1]));
    byId(id).replaceChildren(...(bars.length ? bars : [element("span", nothing, "note")]));
  }
  const byHour = new Map(report.by_hour), now = Math.floor(Date.now() / 3.6e6);
  const hours = Array.from({ length: HOURS }, (_, index) => (now - HOURS + 1 + index) * 3600);
  const most = Math.max(1, ...hours.map((hour) => byHour.get(hour) ?? 0));
  byId("hours").replaceChildren(...hours.map((hour) => {
    const column = element("b"), count = byHour.get(hour) ?? 0;
    column.style.height = `${100 * count / most}%`;
    column.title = `${new Date(hour * 1000).toLocaleString()}: ${whole(count)}`;
    return column;
  }));
  const { p50, p99 } = report.latency_ms;
  byId("latency").textContent = report.searches
    ? `The last ${HOURS} hours. ${whole(report.searches)} in all: median ${p50.toPrecision(2)} ms, p99 ${p99.toPrecision(2)} ms.`
    : nothing;
}

async function pickCollection() {
  ({ columns } = await inCollection(""));
  asked = undefined;
  for (const id of ["text", "near", "radius", "where"]) byId(id).value = "";
  byId("text").disabled = !columns.some((column) => column.search);
  byId("near").disabled = byId("radius").disabled = !geoColumn();
  await search();
}

async function signIn() {
  key = byId("key").value.trim();
  document.querySelector("main").hidden = true;
  byId("tenant").textContent = "";
  const { collections } = await call("collections");
  if (!collections.length) throw new Error("This key's tenant has no collection yet.");
  byId("collection").replaceChildren(...collections.map((name) => new Option(name, name)));
  byId("welcome").hidden = true;
  document.querySelector("main").hidden = false;
  if (!map) makeMap();
  await pickCollection();
}

byId("sign-in").onsubmit = reporting(signIn);
byId("collection").onchange = reporting(pickCollection);
byId("search").onsubmit = reporting(() => search());
byId("more").onclick = reporting(more);
