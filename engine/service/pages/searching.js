// Actions that search. Each costs the tenant one search: the total and the facets come with the hits.

import { collectionPath, pause } from "./api.js";
import { catchUp } from "./background.js";
import { conditionsOf } from "./conditions.js";
import { facetsFrom, wantedFacets } from "./facets.js";
import { columns, state, update, withoutResults } from "./state.js";
import { foreground } from "./tasks.js";

const PAGE = 25;
const TYPING_MILLISECONDS = 200, THRIFTY_TYPING_MILLISECONDS = 800;

/** Only a search that is `meant` goes into the tenant's report. `afresh` first reads the collection's columns again. */
export async function search({ meant = false, delay = 0, afresh = false } = {}) {
  if (!state.collection?.published) return;
  // Taken before the pause, in which the user may begin to type into another field.
  const { draft } = state;
  const work = async (call, signal) => {
    update({ selected: null });
    if (delay) await pause(delay, signal);
    update({ asked: draft });
    const path = collectionPath(state.chosen);
    if (afresh) update({ ...withoutResults(), collection: await call(path) });
    const conditions = conditionsOf(draft), facets = wantedFacets();
    const order = draft.order && [`${draft.order.descending ? "-" : ""}${draft.order.name}`];
    const request = { ...conditions, order_by: order, highlight: !!conditions.text, limit: PAGE };
    const page = await call(`${path}/search`, { ...request, facets, total: true, analytics: meant });
    const collection = page.hits.every(fitsColumns) ? state.collection : await call(path);
    update({
      ...withoutResults(),
      collection,
      results: { draft, conditions, request, hits: page.hits, total: page.total, cursor: page.cursor },
      facets: meant ? facetsFrom(page, draft) : facetsFrom(page, draft, state.facets),
      accountDue: state.accountDue || (meant && !state.thrifty),
    });
  };
  // A refusal may mean that the columns have changed since the collection was opened.
  const retry = ({ status }) => search({ meant, afresh: afresh || status === 422 || status === 404 });
  await foreground("searching", work, { retry, cleared: withoutResults() });
  await catchUp();
}

/** A hit has every column but the vectors, null or not, so it tells whether one has been added or dropped. */
function fitsColumns({ record }) {
  const expected = columns().filter(({ type }) => type !== "vector");
  return Object.keys(record).length === expected.length && expected.every(({ name }) => Object.hasOwn(record, name));
}

/** Searches once the user pauses, if anything has been changed. */
export function searchSoon() {
  if (state.draft === state.asked) return;
  search({ delay: state.thrifty ? THRIFTY_TYPING_MILLISECONDS : TYPING_MILLISECONDS });
}

export async function showMore() {
  const { results } = state;
  if (state.busy || !results?.cursor) return;
  const work = async (call) => {
    const body = { ...results.request, after: results.cursor, analytics: false };
    const { hits, cursor } = await call(`${collectionPath(state.chosen)}/search`, body);
    update({ results: { ...results, hits: [...results.hits, ...hits], cursor } });
  };
  await foreground("paging", work, { retry: showMore });
  await catchUp();
}
