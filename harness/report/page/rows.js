// A row of the list: one case, or one bug with all the cases that show it.

function marks(result) {
  const { history, flakiness } = result;
  return [
    result.verdict === "flaky" && badge(`${flakiness.failures} of ${flakiness.runs} runs`, "flaky"),
    result.weak && badge(result.resolution ? `weak: ${percent(result.resolution)}` : "weak", "weak"),
    !result.weak && result.resolution !== undefined && el("span",
      { class: "hint", title: "The largest error that could have gone unnoticed" },
      result.resolution ? `within ${percent(result.resolution)}` : "exact"),
    movementMarks(result),
    history?.flips && badge("flips", "flaky"),
    history?.runs.length > 0 && strip(result, history.runs.slice(-9)),
  ];
}

// `places` are its own, and then those of the rows that it holds or stands for.
function openable(className, places, summary, body) {
  const [place] = places;
  const open = places.some((each) => opened.has(each));
  // First, so that the address still names the case within it.
  if (open && !opened.has(place)) opened = new Set([place, ...opened]);
  function toggled(isOpen) {
    if (!row.isConnected) return;
    for (const each of isOpen ? [place] : places) opened.delete(each);
    if (isOpen) opened.add(place);
    else for (const inner of row.querySelectorAll("[data-place][open]")) inner.open = false;
    writeAddress();
  }
  const row = folded(className, summary, body, { open, toggled });
  row.dataset.place = place;
  return row;
}

const ABSENCES = {
  missing: "It was selected, and the run ended without its result.",
  vanished: "The baseline has it, and this run did not find it.",
  deselected: "It was filtered out, or left to another shard.",
};

function caseRow(result) {
  const summary = [
    badge(result.verdict, result.weak ? "unverified" : result.verdict),
    el("code", { class: "id" }, result.id),
    el("span", { class: "gist hint" }, firstLine(result.reason ?? result.title)),
    marks(result),
    el("span", { class: "hint" }, result.library),
  ];
  const body = () => (result.absent ? el("p", { class: "detail" }, ABSENCES[result.verdict]) : detail(result));
  return openable("case", [placeOfCase(result)], summary, body);
}

// The figures of a wrong result, since its message says only that it differs.
function evidence(result) {
  const problem = problemOf(result);
  const [worst] = [...mismatchesOf(callDiffs(problem)), ...mismatchesOf(result.diffs)];
  if (problem.mode !== "wrong_result" || !worst) return gistOf(problem.message);
  const sides = sidesOf(worst);
  const values = worst.candidate === undefined ? "" :
    `; ${sides.candidate} ${brief(worst.candidate, worst.reference)}, ` +
    `${sides.reference} ${brief(worst.reference, worst.candidate)}`;
  return firstLine(`${worst.name}: ${describeMismatch(worst)}${values}`);
}

// A first line that ends in a colon only announces the error. That comes next, or after the source that a caret marks.
function gistOf(message) {
  const [first = "", ...rest] = message.split("\n").map((line) => line.trim()).filter(Boolean);
  const caret = / at \d+:\d+:$/.test(first) ? rest.findLastIndex((line) => line === "^") : -1;
  return firstLine(first.endsWith(":") ? sentences(first, rest[caret + 1]) : first);
}

// As few digits as tell it from the other side.
function brief(value, other) {
  const short = (each, digits) =>
    exactly(each)?.replace(/\d+\.\d+/g, (part) => Number(Number(part).toPrecision(digits)));
  for (let digits = 4; digits < 16; digits++) {
    if (short(value, digits) !== short(other, digits)) return short(value, digits);
  }
  return exactly(value);
}

function since(group) {
  const [first] = distinct(group.map((result) => result.history?.first_seen));
  const turn = group.flatMap((result) => result.history?.turns ?? []).find(({ started }) => started === first);
  const changes = turn ? versionChanges(turn.versions) : [];
  const versions = changes.length > 1 ? count(changes.length, "version change") : changes[0];
  const after = [turn?.edited && "an edit", versions].filter(Boolean).join(" and ");
  return first && el("span", { class: "hint since" }, `first seen ${day(first)}${after ? `, with ${after}` : ""}`);
}

function groupRow(group) {
  const [first] = group;
  const problem = problemOf(first);
  if (!problem) return caseRow(first);
  const alone = group.length === 1;
  const operations = distinct(group.map((result) => problemOf(result).operation));
  const id = el("code", { class: "id" }, first.id);
  const summary = el("span", { class: "lines" },
    el("span", { class: "line" },
      badge(problem.mode, first.verdict),
      el("b", { class: "title" }, first.title ? firstLine(first.title) : id),
      !alone && el("span", { class: "others" }, `and ${count(group.length - 1)} more`),
      el("span", { class: "where" },
        operations.length > 0 && el("code", { class: "operation" }, listing(operations, 1)),
        el("span", { class: "hint" },
          dotted(problem.component, problem.phase !== "forward" && problem.phase,
            problem.device === "gpu" ? problem.library : `${problem.library} on ${problem.device}`)))),
    el("span", { class: "line hint" },
      first.title && id,
      el("span", { class: "gist" }, (first.failure && first.reason) || evidence(first)),
      alone ? marks(first) : movementMarks(first),
      since(group)));
  if (alone) return openable("group", [placeOfCase(first), placeOfBug(first)], summary, () => detail(first));
  const members = () => paged(group, caseRow, { pinned: (result) => opened.has(placeOfCase(result)) });
  return openable("group", [placeOfBug(first), ...group.map(placeOfCase)], summary, members);
}
