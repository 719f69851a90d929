"use strict";
// Names come from the user's data. They enter the page only as text nodes, and as links only if they are web addresses.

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

// ---- Progress ----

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

// ---- Text ----

const titleOf = (number) => names[number].title ?? names[number].name;
const factText = (item) => item.fact.map(titleOf).join(" · ");
const counted = (number) => number.toLocaleString("en");
const searchable = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();

// What is not certain never reads 0% or 100%.
function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  const nearEnd = (share > 0 && share < 0.095) || (share > 0.99 && share < 1);
  return `${(100 * share).toFixed(nearEnd ? 1 : 0)}%`;
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

const plainName = (number, className = "") => element("bdi", className, titleOf(number));

function linkedName(number, className = "") {
  const { name } = names[number];
  const isAddress = /^https?:\/\/\S+$/i.test(name);
  const made = element(isAddress ? "a" : "span", className, plainName(number));
  if (isAddress) Object.assign(made, { href: name, target: "_blank", rel: "noopener noreferrer" });
  return Object.assign(made, { title: name.slice(0, 400) });
}

// ---- Drawing ----

function drawRow(item, place) {
  const [head, relation, tail] = item.fact;
  const row = element(
    "div",
    `row ${statusOf(item)}`,
    element("span", "percent", percent(item.probability), item.sampled && element("small", "", "random")),
    element(
      "div",
      "fact",
      element("p", "head", plainName(head)),
      element("p", "rest", element("bdi", "relation", titleOf(relation).split(" › ").at(-1)), plainName(tail)),
    ),
    element("span", "mark", MARKS[statusOf(item)]),
  );
  Object.assign(row, { id: `row-${item.number}`, role: "option", ariaSelected: item === current });
  Object.assign(row.style, { top: `${place * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
  row.addEventListener("mousedown", () => select(item));
  return row;
}

// Only the rows in view exist, so the length of the list costs nothing.
function drawRows() {
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const visible = shown.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
  byId("rows").replaceChildren(...visible.map((item, offset) => drawRow(item, first + offset)));
  list.setAttribute("aria-activedescendant", current ? `row-${current.number}` : "");
}

function drawPath([start, steps], [head, , tail]) {
  const node = (number) => linkedName(number, number === head || number === tail ? "node end" : "node");
  const step = ([relation, backward, stop]) =>
    element("span", "step", element("span", `edge ${backward ? "back" : "on"}`, plainName(relation)), node(stop));
  return element("div", "path", node(start), ...steps.map(step));
}

function drawEvidence({ before, paths, after }, fact) {
  const drawn = paths.map((path) => drawPath(path, fact));
  if (after) drawn.at(-1).append(element("bdi", "note", after.replace(/^\(([^()]*)\)$/, "$1")));
  return element("div", "evidence", before && element("p", "", element("bdi", "", before)), ...drawn);
}

function drawClaim(item) {
  const part = (number, position) => {
    const { name, title } = names[number];
    const full = title && element("small", "", element("bdi", "", name.slice(0, 200)));
    return element("span", position === 1 ? "relation" : "", linkedName(number), " ", full);
  };
  const gauge = element("div", `gauge ${item.list}`, element("b", "", percent(item.probability)), "likely true");
  gauge.style.setProperty("--share", `${100 * item.probability}%`);
  return element("div", "claim", element("h2", "", ...item.fact.map(part)), gauge);
}

function drawItem(item) {
  const words = WORDS[item.list];
  const status = statusOf(item);
  const tags = element(
    "div",
    "tags",
    element("span", "place", `${counted(shown.indexOf(item) + 1)} of ${counted(shown.length)}`),
    status !== "open" && element("span", `tag ${status}`, `${MARKS[status]} ${words.done[status]}`),
    item.sampled && element("span", "tag sampled", SAMPLED),
    element("span", item.list === "suspects" ? "tag doubt" : "tag", item.kind),
  );
  const parts = [tags, drawClaim(item)];
  if (item.alternative) {
    const [end, entity] = item.alternative;
    parts.push(element("p", "aside", `A likelier ${end}: `, element("b", "", linkedName(entity))));
  }
  if (item.mirror?.[1] === item.fact[1]) {
    parts.push(element("p", "aside", "Your decision also holds the other way round."));
  } else if (item.mirror) {
    const [head, relation, tail] = item.mirror;
    const mirror = [plainName(head), " ", plainName(relation, "relation"), " ", plainName(tail)];
    parts.push(element("p", "aside", "Your decision also holds for its mirror: ", ...mirror));
  }
  if (item.evidence.length) parts.push(element("h3", "", words.evidence));
  return [...parts, ...item.evidence.map((evidence) => drawEvidence(evidence, item.fact))];
}

function drawNothing() {
  const { noun } = WORDS[filters.list.value];
  if (!itemsOfList().length) {
    const text = sizes[filters.list.value] ? `None of this run's ${noun} is on this page` : `This run has no ${noun}`;
    return [element("div", "empty", element("b", "", text))];
  }
  const clear = element("button", "", "Clear the filters");
  clear.addEventListener("click", () => {
    setFilters({ list: filters.list.value });
    applyFilters();
  });
  const scope = `This page holds ${counted(itemsOfList().length)} of the run's ${counted(sizes[filters.list.value])} ${noun}.`;
  return [element("div", "empty", element("b", "", "Nothing matches"), element("p", "", scope), clear)];
}

function drawProgress() {
  const counts = { accept: 0, reject: 0, skip: 0, open: 0 };
  for (const item of items) counts[statusOf(item)]++;
  const parts = [`${counted(counts.accept)} true`, `${counted(counts.reject)} wrong`, `${counted(counts.skip)} skipped`];
  byId("tally").textContent = [...parts, `${counted(counts.open)} to go`].join(" · ");
  for (const [bar, count] of [["accepted", counts.accept], ["rejected", counts.reject], ["skipped", counts.skip]]) {
    byId(`${bar}-share`).style.width = count ? `max(3px, ${(100 * count) / items.length}%)` : "0";
  }
  const unsaved = countUnsaved();
  byId("unsaved").textContent = unsaved ? counted(unsaved) : "";
  byId("save").disabled = !unsaved && !counts.accept && !counts.reject;
  byId("undo").disabled = !progress.actions.length;
}

function draw() {
  byId("item").replaceChildren(...(current ? drawItem(current) : drawNothing()));
  byId("item").scrollTop = 0;
  for (const [button, words] of Object.entries(WORDS[filters.list.value].buttons)) {
    byId(`${button}-words`).textContent = words;
  }
  for (const button of ["accept", "reject", "skip"]) byId(button).disabled = !current;
  drawRows();
  drawProgress();
}

// ---- Filters ----

const itemsOfList = () => items.filter((item) => item.list === filters.list.value);
const kindsOf = (item) => (item.sampled ? [item.kind, SAMPLED] : [item.kind]);

function fillChoices(select, everything, values, textOf) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  const sorted = [...counts].sort(([one], [other]) => textOf(one).localeCompare(textOf(other)));
  const options = sorted.map(([value, count]) => new Option(`${textOf(value)} (${counted(count)})`, value));
  select.replaceChildren(new Option(everything, ""), ...options);
}

// Each list has relations and kinds of its own, so a choice that it lacks is dropped.
function setFilters(values) {
  filters.list.value = values.list;
  fillChoices(filters.relation, "All relations", itemsOfList().map((item) => item.fact[1]), titleOf);
  fillChoices(filters.kind, "All kinds", itemsOfList().flatMap(kindsOf), String);
  for (const name of ["search", "relation", "kind", "least", "most", "status"]) {
    filters[name].value = values[name] ?? "";
    if (filters[name].selectedIndex < 0) filters[name].value = "";
  }
}

function matcher() {
  const { search, relation, kind, least, most, status } = Object.fromEntries(new FormData(filters));
  const words = searchable(search).split(/\s+/);
  return (item) =>
    (!relation || item.fact[1] === Number(relation)) &&
    (!kind || kindsOf(item).includes(kind)) &&
    (!status || statusOf(item) === status) &&
    item.probability >= (least || 0) / 100 &&
    item.probability <= (most || 100) / 100 &&
    words.every((word) => item.text.includes(word));
}

function applyFilters(wanted) {
  const matching = items.filter(matcher());
  for (const name of Object.keys(WORDS)) {
    byId(`${name}-count`).textContent = counted(matching.filter((item) => item.list === name).length);
  }
  for (const field of filters.elements) field.classList.toggle("set", field.type !== "radio" && field.value !== "");
  shown = matching.filter((item) => item.list === filters.list.value);
  byId("rows").style.height = `${shown.length * ROW_HEIGHT}px`;
  select(shown.includes(wanted) ? wanted : (shown.find((item) => statusOf(item) === "open") ?? shown[0]));
}

function showList(name) {
  setFilters({ ...Object.fromEntries(new FormData(filters)), list: name });
  applyFilters();
}

// ---- Actions ----

function say(text) {
  byId("status").textContent = text;
}

function select(item) {
  current = item;
  // A neighbour stays in view on either side.
  const top = shown.indexOf(item) * ROW_HEIGHT;
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight), top - ROW_HEIGHT);
  remember();
  draw();
}

function move(rows) {
  select(shown[Math.min(Math.max(shown.indexOf(current) + rows, 0), shown.length - 1)]);
}

function decide(decision) {
  if (!current) return;
  const decided = current;
  const place = shown.indexOf(decided);
  progress.actions.push([decided.number, decision, Date.now()]);
  replay();
  const following = [...shown.slice(place + 1), ...shown.slice(0, place)];
  const open = following.find((item) => statusOf(item) === "open");
  applyFilters(open ?? shown[place + 1] ?? decided);
  const finished = !open && ["", "open"].includes(filters.status.value);
  say(finished ? "That was the last one here. Save when you are done." : `${WORDS[decided.list].done[decision]}: ${factText(decided)}`);
}

function undo() {
  if (!progress.actions.length) return;
  const item = items[progress.actions.pop()[0]];
  replay();
  if (item.list !== filters.list.value || !matcher()(item)) setFilters({ list: item.list });
  applyFilters(item);
  say(`Undone: ${factText(item)}`);
}

function save() {
  if (byId("save").disabled) return;
  const rows = decidedItems().map((item) => {
    const { decision, time } = latest.get(item.number);
    const cells = item.fact.map((number) => names[number].cell ?? names[number].name);
    return [...cells, decision, item.list, item.probability, item.sampled, new Date(time).toISOString()];
  });
  const lines = [COLUMNS, ...rows].map((row) => `${row.join("\t")}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/tab-separated-values" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.tsv" }).click();
  progress.saved = decisions();
  remember();
  drawProgress();
  say(`Saved ${counted(rows.length)} in decisions.tsv. Give it to the next run with --decisions.`);
}

// ---- Events ----

const showHelp = () => byId("help").showModal();
const BUTTONS = {
  accept: () => decide("accept"),
  reject: () => decide("reject"),
  skip: () => decide("skip"),
  undo,
  save,
  "show-help": showHelp,
};
const KEYS = {
  a: BUTTONS.accept,
  r: BUTTONS.reject,
  s: BUTTONS.skip,
  u: undo,
  1: () => showList("predictions"),
  2: () => showList("suspects"),
  "/": () => {
    filters.search.focus();
    filters.search.select();
  },
  "?": showHelp,
};
// Only these repeat while they are held down: a resting finger must not decide fifty facts.
const MOVES = { j: 1, arrowdown: 1, k: -1, arrowup: -1, pagedown: 10, pageup: -10, end: Infinity, home: -Infinity };

document.addEventListener("keydown", (event) => {
  if (byId("help").open || event.altKey || event.isComposing) return;
  const key = event.key.toLowerCase();
  const typing = event.target.matches("select, input:not([type=radio])");
  let action;
  if (event.ctrlKey || event.metaKey) {
    if (key === "s") action = save;
    if (key === "z" && !typing && !event.shiftKey) action = undo;
  } else if (typing) {
    const leaves = key === "enter" || key === "escape" || (key === "arrowdown" && event.target === filters.search);
    if (leaves) action = () => list.focus();
  } else {
    action = key in MOVES ? () => move(MOVES[key]) : KEYS[key];
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key in MOVES) action();
});

for (const [button, action] of Object.entries(BUTTONS)) byId(button).addEventListener("click", action);
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", ({ target }) => {
  if (target.name === "list") showList(target.value);
  else if (target.matches("input")) applyFilters();
});
let pointerUsed = false;
filters.addEventListener("pointerdown", () => (pointerUsed = true));
filters.addEventListener("keydown", () => (pointerUsed = false));
filters.addEventListener("change", ({ target }) => {
  if (!target.matches("select")) return;
  applyFilters();
  // A menu that kept the focus would take the next A or R for a choice. One that the keyboard is working in keeps it.
  if (pointerUsed) list.focus();
});
list.addEventListener("scroll", drawRows);
window.addEventListener("resize", drawRows);
window.addEventListener("beforeunload", (event) => {
  history.replaceState({ [STORAGE_KEY]: progress }, "");
  if (!storageWorks && countUnsaved()) event.preventDefault();
});
// The same page in another tab has decided something.
window.addEventListener("storage", (event) => {
  if (event.key !== STORAGE_KEY) return;
  recall();
  draw();
});

items.forEach((item, number) => {
  const texts = item.fact.flatMap((part) => [names[part].name, titleOf(part)]);
  Object.assign(item, { number, text: searchable(texts.join("\n")) });
});
recall();
setFilters({ list: items[0]?.list ?? "predictions", ...progress.filters });
applyFilters(items[progress.current]);
list.focus({ preventScroll: true });
