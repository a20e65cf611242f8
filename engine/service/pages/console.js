// The console's entry point: it starts each view, which then redraws itself whenever its part of the state changes.

import { startAccount } from "./account.js";
import { startChips } from "./chips.js";
import { startFilters } from "./filters.js";
import { startForm } from "./form.js";
import { startFrame } from "./frame.js";
import { startHits } from "./hits.js";
import { startMap } from "./map.js";
import { UNEXPECTED } from "./problem.js";
import { startRecord } from "./record.js";
import { update } from "./state.js";

// The browser's own log keeps the details of a bug.
for (const kind of ["error", "unhandledrejection"]) {
  addEventListener(kind, () => update({ problem: { text: UNEXPECTED } }));
}

// Views draw in this order. The map comes after those that lay out the page, because it measures its box.
const views = [startFrame, startForm, startFilters, startChips, startHits, startRecord, startMap, startAccount];
for (const start of views) start();
