// The page's items, and what has been decided on them. The scripts of this folder run as one, and this is the first.
"use strict";

const byId = (id) => document.getElementById(id);
const { id, names, items, sizes } = JSON.parse(byId("data").textContent);
const filters = byId("filters");
const list = byId("list");

const STORAGE_KEY = `kglib-review-${id}`;
const ROW_HEIGHT = 54;
const SPARE_ROWS = 6;
const SAMPLED = "drawn at random";
const COLUMNS = ["head", "relation", "tail", "decision", "list", "probability", "sampled", "decided"];
const MARKS = { accept: "✓", reject: "✕", skip: "–", open: "" };
const WORDS = {
  predictions: {
    noun: "predictions",
    evidence: "Why it may be true",
    buttons: { accept: "True, add it", reject: "Wrong" },
    done: { accept: "Accepted", reject: "Rejected", skip: "Skipped" },
  },
  suspects: {
    noun: "suspects",
    evidence: "Why it is in doubt",
    buttons: { accept: "True, keep it", reject: "Wrong, remove it" },
    done: { accept: "Kept as true", reject: "Rejected as wrong", skip: "Skipped" },
  },
};

// `actions` are [item's number, decision, time], oldest first. `saved` has each item's decision in the last saved file.
let progress = { actions: [], saved: {}, filters: {}, current: null, time: 0 };
let latest = new Map(); // the last action on each item
let shown = []; // the items that pass the filters
let current; // one of them
let storageWorks = true;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    storageWorks = false; // it is switched off, or full
    byId("forgetful").hidden = false;
  }
}

// No standard promises storage to a page that was opened from a file, so the tab's history carries a copy over a reload.
function recall() {
  const copies = [history.state?.[STORAGE_KEY]];
  withStorage((storage) => copies.push(JSON.parse(storage.getItem(STORAGE_KEY))));
  for (const copy of copies) if (copy?.time >= progress.time) progress = copy;
  replay();
}

function remember() {
  const chosen = Object.fromEntries(new FormData(filters));
  Object.assign(progress, { filters: chosen, current: current?.number, time: Date.now() });
  withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(progress)));
}

function replay() {
  latest = new Map(progress.actions.map(([number, decision, time]) => [number, { decision, time }]));
}

const statusOf = (item) => latest.get(item.number)?.decision ?? "open";
const decidedItems = () => items.filter((item) => ["accept", "reject"].includes(statusOf(item)));
const decisions = () => Object.fromEntries(decidedItems().map((item) => [item.number, statusOf(item)]));

function countUnsaved() {
  const now = decisions();
  return Object.keys({ ...now, ...progress.saved }).filter((number) => now[number] !== progress.saved[number]).length;
}
