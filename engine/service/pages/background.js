// Actions that can wait until the user's search has been answered: usage, the report, late facets and density.

import { collectionPath } from "./api.js";
import { conditionsOf } from "./conditions.js";
import { facetsFrom, wantedFacets, withoutTicks } from "./facets.js";
import { geoColumn, seesAccount, state, update } from "./state.js";
import { background } from "./tasks.js";

// A search may be followed by several calls. Below this many a second, they would hold up the next one.
const LOW_RATE = 5;
const REPORT_LINES = 6;
const CELLS_ACROSS = 30, MAX_PRECISION = 8;

// The map sets this to a function that gives the box in view.
let viewBox;
export const followView = (source) => { viewBox = source; };

/** Follows each foreground task, even one that failed: it has aborted these calls, or kept them from starting. */
export async function catchUp() {
  // Usage comes before density, because its quota tells whether the tenant can spare a search.
  await Promise.all([loadFacets(), state.accountDue && loadAccount()]);
  if (!state.thrifty) await loadDensity();
}

export function refreshAccount() {
  update({ accountDue: true });
  loadAccount();
}

async function loadAccount() {
  if (!seesAccount()) return;
  const work = async (call) => {
    const usage = await call("usage"), rates = [usage.quota.searches_per_second, usage.quota.requests_per_second];
    update({ usage, thrifty: state.thrifty || rates.some((rate) => (rate ?? Infinity) < LOW_RATE) });
    update({ report: await call(`report?top=${REPORT_LINES}`), accountDue: false, accountFailure: null });
  };
  await background("account", work, (text) => update({ usage: null, report: null, accountFailure: text }));
}

/** Counts the facets that were opened after the search was sent, and the values beside those that are ticked. */
export async function loadFacets() {
  if (!state.results) return;
  const { draft } = state.results, missing = wantedFacets().filter((name) => !state.facets.get(name)?.counts);
  const add = (facets) => update({ facets: new Map([...state.facets, ...facets]) });
  const work = async (call) => {
    const count = async (asked, facets) => {
      const body = { ...conditionsOf(asked), facets, limit: 0, analytics: false };
      add(facetsFrom(await call(`${collectionPath(state.chosen)}/search`, body), asked));
    };
    if (missing.length) await count(draft, missing);
    for (const name of wantedFacets()) {
      if (state.facets.get(name)?.onlyTicked && !state.thrifty) await count(withoutTicks(draft, name), [name]);
    }
  };
  const fail = (failure) => {
    const entries = wantedFacets().map((name) => [name, { ...state.facets.get(name), failure }]);
    add(entries.filter(([, { counts, onlyTicked }]) => !counts || onlyTicked));
  };
  await background("facets", work, fail);
}

export async function loadDensity() {
  const { results } = state;
  if (!results?.total || geoColumn()?.type !== "point") return;
  const work = async (call) => {
    const box = viewBox();
    // Each character of a geohash halves the longitude two and a half times.
    const fitting = Math.round(Math.log2(360 * CELLS_ACROSS / (box.east - box.west)) / 2.5);
    const body = { ...results.conditions, box, precision: Math.min(MAX_PRECISION, Math.max(1, fitting)) };
    const { cells } = await call(`${collectionPath(state.chosen)}/cells`, body);
    update({ density: { cells } });
  };
  await background("density", work, (failure) => update({ density: { failure } }));
}
