// How figures and the values of records are shown.

import { element } from "./dom.js";
import { stringify } from "./exactjson.js";
import { columns } from "./state.js";
import { localTime } from "./times.js";

// In a cell of the table: the most characters, and how many of them may precede the first highlight.
const CELL_LENGTH = 200, CELL_LEAD = 20;
// Chinese, Japanese, Korean and emoji, whose characters take about twice the room.
const WIDE = /[\u2e80-\uffff]/;

export const whole = (number) => number.toLocaleString("en", { maximumFractionDigits: 0 });
export const rough = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });
export const counted = (count, one, many) => `${whole(count)} ${count === 1 ? one : many}`;
export const distance = (metres) => (metres < 999.5 ? `${whole(metres)} m` : `${rough(metres / 1000)} km`);

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(1, Number(bytes))) / 10), amount = Number(bytes) / 1024 ** power;
  return `${amount.toLocaleString("en", { maximumFractionDigits: 1 })} ${units[power]}`;
}

/** Gives line breaks and other control characters their symbols, so that texts which differ also look different. */
export const oneLine = (text) =>
  text.replace(/[\0-\x1f]/g, (code) => (code === "\n" ? "↵" : String.fromCharCode(0x2400 + code.charCodeAt(0))));

/** A plain lookup of a missing `constructor` or `__proto__` would find what every object inherits. */
const own = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : null);

export const valueIn = (hit, column) => own(hit.record, column.name);

export function titleOf(hit) {
  const named = columns().find(({ type, search }) => type === "text" && search);
  return oneLine((named && valueIn(hit, named)) || hit.id).slice(0, CELL_LENGTH);
}

/** `spans` count code points, whereas a string's own indexes count UTF-16 units. */
function highlighted(text, spans, brief) {
  const points = Array.from(text), first = spans[0]?.[0] ?? 0;
  const lead = WIDE.test(text) ? CELL_LEAD / 2 : CELL_LEAD;
  let at = brief && first > 1.5 * lead ? first - lead : 0;
  const end = brief ? at + CELL_LENGTH : Infinity, nodes = at ? ["…"] : [];
  const upTo = (stop) => {
    const piece = points.slice(at, Math.min(stop, end)).join("");
    at = Math.max(at, stop);
    return brief ? oneLine(piece) : piece;
  };
  for (const [start, stop] of spans) if (start < end) nodes.push(upTo(start), element("mark", {}, upTo(stop)));
  return [...nodes, upTo(Infinity), points.length > end ? "…" : ""];
}

function asText(type, value, brief) {
  if (type === "timestamp") return localTime(value);
  if (type === "point") return `${value.lat}, ${value.lon}`;
  if (type === "shape") return brief ? value.type : stringify(value);
  return type === "json" ? stringify(value, brief ? 0 : 2) : String(value);
}

/** The nodes that show a hit's value. A `brief` one is cut to fit a cell of the table. */
export function shown(hit, column, { brief }) {
  const value = valueIn(hit, column), spans = own(hit.highlights, column.name) ?? [];
  if (value === null) return [];
  if (column.type !== "tags") return highlighted(asText(column.type, value, brief), spans, brief);
  const tags = value.map((text, index) => ({ text, marks: spans[index] ?? [] }));
  // A cell has room for a few tags only, so those that match come first.
  if (brief) tags.sort((a, b) => b.marks.length - a.marks.length);
  const tag = ({ text, marks }) => element("bdi", { className: "tag" }, ...highlighted(text, marks, brief));
  return tags.flatMap((each) => [tag(each), " "]);
}
