// The view of what surrounds the results: the key, the loading state, problems and notices.

import { byId } from "./dom.js";
import { signIn } from "./session.js";
import { state, watch } from "./state.js";
import { signOut } from "./tasks.js";
import { localTime } from "./times.js";

export function startFrame() {
  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    signIn(byId("key").value.trim());
  };
  byId("sign-out").onclick = () => signOut();
  byId("retry").onclick = () => state.problem.retry();
  watch(() => [state.key], drawKey);
  watch(() => [state.busy, state.waiting], drawProgress);
  watch(() => [state.problem], drawProblem);
  watch(() => [state.collections, state.collection], drawNotice);
}

function rightsOf(key) {
  const kind = key.search_only ? "search only" : key.readonly && "read-only";
  return [kind, key.expires && `until ${localTime(key.expires)}`].filter(Boolean).join(", ");
}

function drawKey(key) {
  byId("welcome").hidden = !!key;
  for (const part of [document.querySelector("main"), byId("holder"), byId("sign-out")]) part.hidden = !key;
  byId("tenant").textContent = key?.tenant ?? "";
  byId("rights").textContent = byId("holder").title = key ? rightsOf(key) : "";
  byId(key ? "key-holder" : "welcome-key-holder").append(byId("sign-in"));
  byId("key").placeholder = key ? "Another key" : "Access key";
  if (key) byId("key").value = "";
  else byId("key").focus();
}

function drawProgress(busy, waiting) {
  byId("progress").hidden = !busy;
  byId("workspace").ariaBusy = String(busy === "searching");
  byId("status").textContent = waiting ?? (busy === "opening" ? "Opening…" : "");
}

function drawProblem(problem) {
  byId("problem").hidden = !problem;
  byId("message").textContent = problem?.text ?? "";
  byId("retry").hidden = !problem?.retry;
  for (const input of document.querySelectorAll("input")) input.ariaInvalid = String(input.id === problem?.field);
}

function noticeFor(collections, collection) {
  if (!collections.length) {
    return ["No collection yet", "This key has no collection to search. The API page shows how to create one."];
  }
  if (!collection || collection.published) return null;
  return ["Not published", "This collection cannot be searched until it is published."];
}

function drawNotice(collections, collection) {
  const notice = noticeFor(collections, collection), [title, text] = byId("notice").children;
  byId("notice").hidden = !notice;
  [title.textContent, text.textContent] = notice ?? ["", ""];
  byId("search").hidden = !collections.length;
  byId("workspace").hidden = !collection?.published;
  // Above the form, a message that came and went would move the controls from under the user's pointer.
  byId(collection?.published ? "results-problem-holder" : "problem-holder").append(byId("problem"));
}
