// What a person can do, the keys and buttons that do it, and the page's start.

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
