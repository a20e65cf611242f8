// Calls to the service. Every way in which one can fail becomes a Problem.

import { parse, stringify } from "./exactjson.js";
import { Problem } from "./problem.js";

// The service gives a search 10 seconds, and it may have waited for its turn before that.
const TIMEOUT_SECONDS = 30;
const ATTEMPTS = 6;
const BAD_KEY = "This key is unknown or revoked, or it has expired.";

export function pause(milliseconds, signal) {
  return new Promise((resolve, reject) => {
    setTimeout(resolve, milliseconds);
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}

export function collectionPath(name) {
  // A browser resolves these as steps of the path, even if they are escaped.
  if (name === "." || name === "..") throw new Problem(`A browser cannot reach a collection that is named "${name}".`);
  return `collections/${encodeURIComponent(name)}`;
}

/** GETs `path`, or POSTs `body` to it. Waits out each Retry-After, and tells `onWait` its status and seconds. */
export async function request(path, body, { secret, signal, onWait }) {
  // `fetch` would throw at other characters in a header, just as it does without a network.
  if (!/^[!-~]+$/.test(secret)) throw new Problem(BAD_KEY, { status: 401 });
  for (let attempt = 1; ; attempt++) {
    const { status, headers, text } = await exchange(path, body, secret, signal);
    signal.throwIfAborted();
    const seconds = Number(headers.get("Retry-After") ?? NaN);
    if (![429, 503].includes(status) || !(seconds >= 0) || attempt === ATTEMPTS) return answerOf(status, text);
    onWait(status, seconds);
    await pause(1000 * seconds, signal);
  }
}

async function exchange(path, body, secret, signal) {
  const timeout = new AbortController(), timer = setTimeout(() => timeout.abort(), 1000 * TIMEOUT_SECONDS);
  const options = {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
    body: body && stringify(body),
    cache: "no-store",
    signal: AbortSignal.any([signal, timeout.signal]),
  };
  try {
    const response = await fetch(`v1/${path}`, options);
    return { status: response.status, headers: response.headers, text: await response.text() };
  } catch {
    if (timeout.signal.aborted) throw new Problem(`The service did not answer within ${TIMEOUT_SECONDS} seconds.`);
    throw new Problem("The service cannot be reached. Check your connection.");
  } finally {
    clearTimeout(timer);
  }
}

function answerOf(status, text) {
  if (status === 401) throw new Problem(BAD_KEY, { status });
  let answer = null;
  try {
    answer = parse(text);
  } catch {
    // A proxy's error page, which the last line reports.
  }
  if (status === 200 && answer) return answer;
  if (typeof answer?.message === "string") {
    const verb = status >= 500 ? "could not answer" : "refused this";
    throw new Problem(`The service ${verb}: ${answer.message}`, { status });
  }
  throw new Problem(`The answer was not the service's (HTTP ${status}). It may be down behind its proxy.`, { status });
}
