// Times, which the viewer reads and enters in their own zone.

import { Problem } from "./problem.js";

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)? ?(Z|[+-]\d\d:?\d\d)?)?$/;

const padded = (number, digits = 2) => String(number).padStart(digits, "0");
const dayOf = (date) => `${padded(date.getFullYear(), 4)}-${padded(date.getMonth() + 1)}-${padded(date.getDate())}`;

/** Such as "2030-01-31 13:00:00 +01:00", which a filter takes too. */
export function localTime(moment) {
  const date = new Date(moment), ahead = -Math.round(date.getTimezoneOffset()), minutes = Math.abs(ahead);
  const clock = [date.getHours(), date.getMinutes(), date.getSeconds()].map((part) => padded(part)).join(":");
  return `${dayOf(date)} ${clock} ${ahead < 0 ? "-" : "+"}${padded(Math.floor(minutes / 60))}:${padded(minutes % 60)}`;
}

/** A filter that compares a column with `operand`. A plain date stands for that whole day. */
export function timeCondition(name, operator, operand, field) {
  if (operator === "in" && Array.isArray(operand) && operand.length) {
    return { $or: operand.map((each) => timeCondition(name, "eq", each, field)) };
  }
  if (typeof operand !== "string") return { [name]: { [operator]: operand } };
  const [, day, clock, seconds = ":00", fraction = "", offset = ""] = TIME.exec(operand.trim()) ?? [];
  const start = new Date(`${day}T${clock ?? "00:00"}${seconds}${offset}`);
  // Date would take February 30 as a day in March.
  if (Number.isNaN(start.getTime()) || !new Date(day).toISOString().startsWith(day)) {
    const examples = "2030-01-31, 2030-01-31 12:00 or 2030-01-31T12:00:00Z";
    throw new Problem(`The filter on ${name} takes a date or a time, such as ${examples}`, { field });
  }
  // The fraction bypasses Date, which would drop its microseconds.
  if (clock) return { [name]: { [operator]: start.toISOString().replace(".000", fraction) } };
  // Not 24 hours later: a day on which the clocks change has more or fewer.
  const end = new Date(`${day}T24:00:00`), gte = start.toISOString(), lt = end.toISOString();
  if (operator === "ne") return { $not: { [name]: { gte, lt } } };
  const ranges = new Map([
    ["eq", { gte, lt }], ["gte", { gte }], ["gt", { gte: lt }], ["lt", { lt: gte }], ["lte", { lt }],
  ]);
  return { [name]: ranges.get(operator) ?? { [operator]: gte } };
}
