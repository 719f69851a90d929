// Draws the list, the fact in view and the progress.
// Names come from the user's data. They enter the page only as text nodes, and as links only if they are web addresses.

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
