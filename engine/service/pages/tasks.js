// Runs the work that waits for the service, so that no outdated answer reaches the state.
//
// A lane has one task at a time. A new task aborts the old, whose `call` then throws instead of returning. What the
// user waits for runs in the foreground, which also aborts every other lane: those must never hold it up.

import { request } from "./api.js";
import { explain } from "./problem.js";
import { signedOut, state, update } from "./state.js";

const lanes = new Map();

function abortAll() {
  for (const controller of lanes.values()) controller.abort();
}

export function signOut(problem = null) {
  abortAll();
  update({ ...signedOut(), problem });
}

/** Tells whether `work` ran to its end. */
async function run(lane, work, { onWait, onFailure }) {
  lanes.get(lane)?.abort();
  const { signal } = lanes.set(lane, new AbortController()).get(lane);
  const noteWait = (status, seconds) => {
    if (status === 429) update({ thrifty: true });
    onWait?.(status, seconds);
  };
  const call = (path, body) => request(path, body, { secret: state.secret, signal, onWait: noteWait });
  try {
    await work(call, signal);
    return true;
  } catch (error) {
    if (signal.aborted) return false;
    if (error.status === 401) signOut({ text: error.message, field: "key" });
    else onFailure(error);
    return false;
  }
}

/** A failure is shown with `retry` on offer, unless an input is at fault, and with `cleared` put into the state. */
export async function foreground(activity, work, { retry, cleared }) {
  abortAll();
  update({ busy: activity, waiting: null, problem: null });
  const idle = { busy: null, waiting: null };
  const finished = await run("foreground", work, {
    onWait(status, seconds) {
      const reason = status === 429 ? "The rate limit is reached" : "The service is busy";
      update({ waiting: `${reason}. Waiting ${seconds} s…` });
    },
    onFailure(error) {
      const problem = { text: explain(error), field: error.field, retry: error.field ? null : () => retry(error) };
      update({ ...idle, ...cleared, problem });
    },
  });
  if (finished) update(idle);
  return finished;
}

/** Does nothing while the foreground is busy. `fail` gets the text to show in the place of the result. */
export async function background(lane, work, fail) {
  if (!state.busy) await run(lane, work, { onFailure: (error) => fail(explain(error)) });
}
