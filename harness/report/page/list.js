// The grid, the filters and the list of cases.

const { results, candidate, compared } = JSON.parse(document.getElementById("data").textContent);
const search = document.getElementById("search");
const selects = Object.fromEntries([...document.querySelectorAll("select")].map((select) => [select.name, select]));
const verdictButtons = [...document.querySelectorAll("[data-verdict]")];

const isFailing = (result) => result.verdict === "fail" || result.verdict === "flaky";
const hasVerdict = (verdict) => (result) => result.verdict === verdict;
const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
const problemOf = (result) => result.failure ?? result.predicted;

// A case is listed in the first section that takes it.
const SECTIONS = [
  [compared ? "New failures" : "Failures", (result) => isFailing(result) && result.change !== "still_failing"],
  ["Still failing", isFailing],
  ["Invalid cases", hasVerdict("invalid")],
  ["Fixed: remove expect", hasVerdict("fixed")],
  ["Recovered", (result) => result.change === "recovered"],
  ["Predicted to fail on a GPU", (result) => result.predicted && !result.predicted_known && !result.failure],
  ["Weak passes", (result) => result.weak],
  ["Known failures", hasVerdict("known")],
  ["Unverified", hasVerdict("unverified")],
  ["Skipped", hasVerdict("skip")],
  ["Passed", () => true],
];

// The values that a case has for each filter.
const FACETS = {
  library: (result) => [problemOf(result)?.library ?? result.library],
  mode: (result) => [problemOf(result)?.mode],
  component: (result) => [problemOf(result)?.component],
  change: (result) => [result.change],
  tag: (result) => result.tags,
};

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function distinct(values) {
  return [...new Set(values)].filter(Boolean).sort();
}

function firstLine(text = "") {
  return text.trim().split("\n", 1)[0].slice(0, 300);
}

function searchText(result) {
  const { mode, component, message, signature, operation, symptom, call, place, kernels = [] } =
    problemOf(result) ?? {};
  const { id, title, path, library, tags, notes } = result;
  const fault = [mode, component, message, signature, operation, symptom, call, place, ...kernels];
  result.searchText ??= [id, title, path, library, ...tags, ...notes, ...fault, result.weak ? "weak" : ""]
    .join("\n")
    .toLowerCase();
  return result.searchText;
}

function selected() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const verdicts = verdictButtons.filter(isPressed).map((button) => button.dataset.verdict);
  const facets = Object.values(selects).filter((select) => select.value).map(({ name, value }) => [name, value]);
  return results.filter((result) =>
    (verdicts.length === 0 || verdicts.includes(result.verdict) || (result.weak && verdicts.includes("weak"))) &&
    facets.every(([name, value]) => FACETS[name](result).includes(value)) &&
    words.every((word) => searchText(result).includes(word)));
}

function marks(result) {
  const { history, flakiness } = result;
  return [
    result.verdict === "flaky" && badge(`${flakiness.failures} of ${flakiness.runs} runs`, "flaky"),
    result.weak && badge(result.resolution ? `weak: ${percent(result.resolution)}` : "weak", "weak"),
    history?.flips && badge("flips", "flaky"),
    history?.runs.length > 0 && strip(result, history.runs.slice(-9)),
  ];
}

function caseRow(result) {
  const gist = result.verdict === "pass" || problemOf(result) ? result.title : result.notes[0] ?? result.title;
  const summary = [
    badge(result.verdict),
    el("code", { class: "id" }, result.id),
    el("span", { class: "gist hint" }, firstLine(gist)),
    marks(result),
    el("span", { class: "hint" }, result.library),
  ];
  return folded("case", summary, () => detail(result, candidate));
}

function groupRow(group) {
  const [first] = group;
  const problem = problemOf(first);
  if (!problem) return caseRow(first);
  const alone = group.length === 1;
  const [since] = distinct(group.map((result) => result.history?.first_seen));
  const summary = el("span", { class: "lines" },
    el("span", { class: "line" },
      badge(problem.mode, first.verdict),
      el("code", { class: "id" }, first.id),
      !alone && el("b", {}, `and ${count(group.length - 1)} more`),
      el("span", { class: "gist hint" }, describeTags(problem)),
      alone && marks(first),
      since && el("span", { class: "hint" }, `first seen ${day(since)}`)),
    el("code", { class: "clipped hint" }, firstLine(problem.message)));
  return folded("group", summary, () => (alone ? detail(first, candidate) : paged(group, caseRow)));
}

function drawList() {
  const shown = selected();
  const bySection = groupBy(shown, (result) => SECTIONS.findIndex(([, takes]) => takes(result)));
  const sections = SECTIONS.map(([title], index) => {
    const members = bySection.get(index);
    if (!members) return null;
    const groups = [...groupBy(members, (result) => problemOf(result)?.signature ?? result).values()];
    groups.sort((one, other) => other.length - one.length);
    const size = count(members.length, "case");
    const about = groups.length < members.length ? `${size} in ${count(groups.length, "group")}` : size;
    return el("section", {}, el("h2", {}, title, el("span", { class: "hint" }, about)), paged(groups, groupRow));
  }).filter(Boolean);
  const nothing = el("p", { class: "hint" }, results.length ? "No case matches." : "There are no results.");
  document.getElementById("results").replaceChildren(...(sections.length ? sections : [nothing]));
  document.getElementById("shown").value = `${count(shown.length)} of ${count(results.length, "case")}`;
}

function showOnly(facets) {
  search.value = "";
  for (const button of verdictButtons) button.setAttribute("aria-pressed", "false");
  for (const select of Object.values(selects)) select.value = facets[select.name] ?? "";
  drawList();
}

function gridCell(members, facets) {
  if (!members) return el("td");
  const unexpected = members.filter(isFailing).length;
  const tone = unexpected ? "fail" : members.some((result) => result.failure) ? "known" : "unverified";
  const mixed = unexpected > 0 && unexpected < members.length;
  const text = mixed ? `${count(unexpected)} of ${count(members.length)}` : count(members.length);
  const label = `${Object.values(facets).join(", ")}: ${count(members.length, "case")}`;
  const attributes = { class: tone, title: label, "aria-label": label, click: () => showOnly(facets) };
  return el("td", {}, el("button", attributes, text));
}

// Results arrive with the most urgent first, and so do the rows and columns.
function drawGrid(troubled) {
  const valuesOf = (name) => [...new Set(troubled.flatMap(FACETS[name]))];
  const columns = { library: valuesOf("library"), component: valuesOf("component") };
  const byMode = [...groupBy(troubled, (result) => problemOf(result).mode)];
  const row = ([mode, members]) => el("tr", {},
    el("th", { scope: "row" }, mode),
    Object.entries(columns).map(([name, values]) => {
      const cells = groupBy(members, (result) => problemOf(result)[name]);
      return [el("td", { class: "gap" }), values.map((value) => gridCell(cells.get(value), { mode, [name]: value }))];
    }));
  const header = (draw) => el("tr", {}, el("td"), Object.entries(columns).map((column) => [el("td"), draw(column)]));
  document.getElementById("grid").replaceChildren(
    header(([name, values]) => el("th", { class: "axis", colspan: values.length }, name)),
    header(([, values]) => values.map((value) => el("th", { scope: "col" }, value))),
    ...byMode.map(row));
  document.getElementById("grid-panel").hidden = troubled.length === 0;
}

// Known failures fill most of the grid, and would push a night's new failures off the first screen.
function startGrid() {
  const troubled = results.filter(problemOf);
  const unexpected = troubled.filter(isFailing);
  const everything = document.getElementById("grid-everything");
  const draw = () => drawGrid(everything.checked ? troubled : unexpected);
  everything.checked = unexpected.length === 0;
  everything.parentElement.hidden = unexpected.length === 0 || unexpected.length === troubled.length;
  everything.addEventListener("change", draw);
  draw();
}

for (const select of Object.values(selects)) {
  const values = distinct(results.flatMap(FACETS[select.name]));
  for (const value of values) select.append(el("option", { value }, value));
  select.hidden = values.length === 0;
  select.addEventListener("change", drawList);
}
for (const button of verdictButtons) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", String(!isPressed(button)));
    drawList();
  });
}
search.addEventListener("input", drawList);
document.getElementById("clear").addEventListener("click", () => showOnly({}));
startGrid();
drawList();
