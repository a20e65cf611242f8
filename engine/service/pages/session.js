// Actions that open a key and a collection. Each first empties what belonged to the one before.

import { collectionPath } from "./api.js";
import { catchUp } from "./background.js";
import { search } from "./searching.js";
import { update, withoutCollection } from "./state.js";
import { foreground, signOut } from "./tasks.js";

// A facet reads every match. So only a few are counted unasked, and none in a large collection.
const FACETS_AT_FIRST = 4, LARGE_COLLECTION = 200_000;

export async function signIn(secret) {
  signOut();
  update({ secret });
  let first;
  const work = async (call) => {
    const key = await call("key"), { collections } = await call("collections");
    [first] = collections;
    update({ key, collections });
  };
  if (!(await foreground("opening", work, { retry: () => signIn(secret) }))) return;
  await (first === undefined ? catchUp() : openCollection(first));
}

function firstSections({ columns, records }) {
  const isCategory = ({ type, search, unique }) =>
    type === "bool" || type === "tags" || (type === "text" && !search && !unique);
  const chosen = records > LARGE_COLLECTION ? [] : columns.filter(isCategory).slice(0, FACETS_AT_FIRST);
  return new Map(chosen.map(({ name }) => [name, "open"]));
}

export async function openCollection(name) {
  update({ ...withoutCollection(), chosen: name });
  let collection;
  const work = async (call) => {
    collection = await call(collectionPath(name));
    update({ collection, sections: firstSections(collection) });
  };
  const opened = await foreground("opening", work, { retry: () => openCollection(name) });
  await (opened && collection.published ? search() : catchUp());
}
