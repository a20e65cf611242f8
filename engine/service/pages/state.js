// All that the console knows. Values are replaced and never changed in place, so that `watch` can compare them.
// Whatever goes by a column's name is a Map, because a column may be called `__proto__`.

/** What the user has entered for a search. A filter is `{picked, operator, value, from, to}`, each optional. */
export const blankDraft = () => ({
  text: "", exact: false, geoColumn: null, near: "", radius: "", filters: new Map(), json: "", order: null,
});

export const withoutResults = () => ({
  results: null, // {draft, conditions, request, hits, total, cursor}
  facets: new Map(), // By column: {counts, basis, onlyTicked} or {failure}.
  density: null, // {cells} or {failure}
  selected: null, // The hit whose record is open.
  pointedAt: null, // The hit under the pointer, in the table or on the map.
});

export const withoutCollection = () => ({
  ...withoutResults(),
  collection: null, // As the service describes it.
  draft: blankDraft(),
  asked: blankDraft(), // The draft of the latest search. It lacks what is still being typed into a field.
  sections: new Map(), // The filters that are open, by column: "open", or "long" with all its values listed.
});

export const signedOut = () => ({
  ...withoutCollection(),
  secret: null, // Never stored, and never part of a URL.
  key: null, // Its tenant and rights.
  collections: [],
  chosen: null, // The name of a collection, which may not be open yet.
  usage: null,
  report: null,
  accountDue: true, // Whether those two should be fetched again.
  accountFailure: null,
  thrifty: false, // The tenant's rate is so low that calls which the user did not ask for would hold up searches.
  busy: null, // "opening", "searching" or "paging"
  waiting: null, // Why a request is held back.
  problem: null, // {text, field, retry}
});

export const state = signedOut();
const views = [];

export function update(changes) {
  Object.assign(state, changes);
  for (const view of views) view();
}

/** Calls `draw` with the values that `select` lists: at once, and whenever one of them has been replaced. */
export function watch(select, draw) {
  let drawn = null;
  const view = () => {
    const values = select();
    if (drawn?.every((value, index) => value === values[index])) return;
    drawn = values;
    draw(...values);
  };
  views.push(view);
  view();
}

export const edit = (changes) => update({ draft: { ...state.draft, ...changes } });

export const filterOf = (name) => state.draft.filters.get(name) ?? {};

export function editFilter(name, changes) {
  edit({ filters: new Map(state.draft.filters).set(name, { ...filterOf(name), ...changes }) });
}

export const columns = () => state.collection?.columns ?? [];

export const geoColumns = () => columns().filter(({ type }) => type === "point" || type === "shape");

export const geoColumn = () => geoColumns().find(({ name }) => name === state.draft.geoColumn) ?? geoColumns()[0];

/** The service keeps usage and the report from a key with any restriction but `readonly`. */
export const seesAccount = () => !!state.key && !(state.key.search_only || state.key.collections || state.key.columns);
