// The view of the tenant's usage and search report.

import { refreshAccount } from "./background.js";
import { byId, element, isolated, note } from "./dom.js";
import { seesAccount, state, watch } from "./state.js";
import { localTime } from "./times.js";
import { rough, size, whole } from "./values.js";

const HOURS = 24, HOUR_SECONDS = 3600;
const RATES = { searches_per_second: "Searches", requests_per_second: "Requests", writes_per_second: "Writes" };
const LISTS = { queries: "top_queries", empty: "empty_queries", cells: "top_cells" };

export function startAccount() {
  byId("refresh").onclick = refreshAccount;
  watch(() => [seesAccount(), state.accountFailure, state.usage], (sees, failure, usage) => {
    byId("account").hidden = !sees || !(usage || failure);
    byId("account-note").textContent = failure ?? "";
    byId("charts").hidden = !usage;
  });
  watch(() => [state.usage], (usage) => byId("usage").replaceChildren(...(usage ? usageLines(usage) : [])));
  watch(() => [state.report], drawReport);
}

function bar(label, figure, share) {
  const line = element("div", { className: "bar" }, isolated(label), element("span", {}, figure));
  if (share === undefined) return line;
  const fill = element("b");
  fill.style.width = `${Math.min(100, 100 * share)}%`;
  line.append(element("i", {}, fill));
  return line;
}

function usageLines({ records, bytes, quota }) {
  const use = (label, used, limit, show) => {
    if (limit === null) return bar(label, `${show(used)}, no limit`);
    return bar(label, `${show(used)} of ${show(limit)}`, limit ? used / Number(limit) : 1);
  };
  const rates = Object.entries(RATES).filter(([name]) => quota[name]);
  return [
    use("Records", records, quota.max_records, whole),
    use("Size", bytes, quota.max_bytes, size),
    ...rates.map(([name, label]) => bar(label, `up to ${quota[name].toLocaleString("en")} a second`)),
  ];
}

function drawReport(report) {
  const nothing = () => (report ? [note(report.enabled ? "None yet." : "Analytics are off.")] : []);
  for (const [id, name] of Object.entries(LISTS)) {
    const bars = (report?.[name] ?? []).map(([what, count], _, [top]) => bar(what, whole(count), count / top[1]));
    byId(id).replaceChildren(...(bars.length ? bars : nothing()));
  }
  const hours = report?.searches ? lastHours(report) : [];
  drawHours(hours);
  byId("latency").replaceChildren(...(hours.length ? totals(report, hours) : nothing()));
}

/** [start in seconds, searches] for each hour, up to the present one. */
function lastHours(report) {
  const counts = new Map(report.by_hour), now = Math.floor(Date.now() / 1000 / HOUR_SECONDS) * HOUR_SECONDS;
  // The viewer's clock may be behind the service's.
  const last = Math.max(now, ...counts.keys());
  const starts = Array.from({ length: HOURS }, (_, index) => last - (HOURS - 1 - index) * HOUR_SECONDS);
  return starts.map((start) => [start, counts.get(start) ?? 0]);
}

function drawHours(hours) {
  const most = Math.max(1, ...hours.map(([, count]) => count));
  byId("hours").hidden = !hours.length;
  byId("hours").ariaLabel = `Searches in the last ${HOURS} hours: ${hours.map(([, count]) => count).join(", ")}`;
  byId("hours").replaceChildren(...hours.map(([start, count]) => {
    const title = `${localTime(1000 * start)}: ${whole(count)}`;
    const column = element("b", { className: count ? "" : "none", title });
    column.style.height = `${100 * count / most}%`;
    return column;
  }));
}

function totals({ searches, latency_ms: { p50, p99 } }, hours) {
  const recent = hours.reduce((sum, [, count]) => sum + count, 0);
  return [
    element("p", {}, `${whole(recent)} in the last ${HOURS} hours.`),
    note(`All time: ${whole(searches)}, with a median of ${rough(p50)} ms and a p99 of ${rough(p99)} ms.`),
  ];
}
