// JSON in which an integer beyond 2^53 is a BigInt. JSON.parse alone would round it, to another record's value.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
// A large integer passes through JSON.parse as a string with this prefix, which no record can foresee.
const DISGUISE = `${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;

const isLarge = (token) => /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token));

export function parse(text) {
  const rounded = JSON.parse(text);
  let found = false;
  const disguised = text.replace(STRING_OR_NUMBER, (token) => {
    if (!isLarge(token)) return token;
    found = true;
    return `"${DISGUISE}${token}"`;
  });
  const reveal = (_, value) =>
    typeof value === "string" && value.startsWith(DISGUISE) ? BigInt(value.slice(DISGUISE.length)) : value;
  return found ? JSON.parse(disguised, reveal) : rounded;
}

export function stringify(content, indent) {
  const disguise = (_, value) => {
    // JSON.stringify would write null, and the filter would silently mean something else.
    if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError("JSON has no such number");
    return typeof value === "bigint" ? `${DISGUISE}${value}` : value;
  };
  return JSON.stringify(content, disguise, indent).replace(new RegExp(`"${DISGUISE}(-?\\d+)"`, "g"), "$1");
}
