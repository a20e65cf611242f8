// Times, which the viewer reads and enters in their own zone.

import { Problem } from "./problem.js";

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)? ?(Z|[+-]\d\d:?\d\d)?)?$/;

// The service takes no time outside these, but the first or the last day of a zone may reach beyond them.
const FIRST = "0001-01-01T00:00:00Z", LAST = "9999-12-31T23:59:59.999999Z";

const padded = (number) => String(number).padStart(2, "0");

/** Such as "2030-01-31 13:00:00 +01:00", which a filter takes too. */
export function localTime(moment) {
  const date = new Date(moment), ahead = -Math.round(date.getTimezoneOffset()), minutes = Math.abs(ahead);
  // Not the Date's own clock: old offsets have seconds, so that clock and this offset would name another moment.
  const clock = new Date(date.getTime() + 60_000 * ahead).toISOString().replace("T", " ").slice(0, -".000Z".length);
  return `${clock} ${ahead < 0 ? "-" : "+"}${padded(Math.floor(minutes / 60))}:${padded(minutes % 60)}`;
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
  const end = new Date(`${day}T24:00:00`), gte = start < new Date(FIRST) ? FIRST : start.toISOString();
  const isLast = end > new Date(LAST), next = end.toISOString();
  const upToEnd = isLast ? { lte: LAST } : { lt: next }, afterEnd = isLast ? { gt: LAST } : { gte: next };
  if (operator === "ne") return { $not: { [name]: { gte, ...upToEnd } } };
  const ranges = new Map([
    ["eq", { gte, ...upToEnd }], ["gte", { gte }], ["gt", afterEnd], ["lt", { lt: gte }], ["lte", upToEnd],
  ]);
  return { [name]: ranges.get(operator) ?? { [operator]: gte } };
}
