// The list of cases, by section.

const hasVerdict = (verdict) => (result) => result.verdict === verdict;
const largestFirst = (one, other) => other.length - one.length;
// One that has no figure may be of any size.
const greatestFirst = (figureOf) => (one, other) =>
  (figureOf(other) ?? Number.MAX_VALUE) - (figureOf(one) ?? Number.MAX_VALUE);
const costRatio = ({ cost }) => Math.max(...cost.metrics.map((name) => cost[METRICS[name].ratio] ?? Number.MAX_VALUE));

// A case is listed in the first section that takes it.
const SECTIONS = [
  [compared ? "New failures" : "Failures", (result) => isFailing(result) && result.change !== "still_failing"],
  ["Still failing", isFailing],
  ["Invalid cases", hasVerdict("invalid")],
  ["No result", hasVerdict("missing")],
  ["Fixed: remove expect", hasVerdict("fixed")],
  ["Recovered", (result) => result.change === "recovered"],
  ["Predicted to fail on a GPU", (result) => result.predicted && !result.predicted_known && !result.failure],
  ["Drifted", FLAGS.drift, greatestFirst((result) => result.drift.size)],
  ["Changed cost", FLAGS.cost, greatestFirst(costRatio)],
  ["Weak passes", FLAGS.weak, greatestFirst((result) => result.resolution)],
  ["Known failures", hasVerdict("known")],
  ["Unverified", hasVerdict("unverified")],
  ["Skipped", hasVerdict("skip")],
  ["Passed", hasVerdict("pass")],
  ["Not in this run", () => true],
];

const sectionOf = (result) => SECTIONS.find(([, takes]) => takes(result));

function section([title, , order], members) {
  const groups = [...groupBy(order ? members.sort(order) : members, (result) => result.bug ?? result).values()];
  if (!order) groups.sort(largestFirst);
  const size = count(members.length, "case");
  const about = members.every((result) => result.bug) ? `${count(groups.length, "bug")} in ${size}` : size;
  const isOpen = (result) => opened.has(placeOfCase(result)) || opened.has(placeOfBug(result));
  const pinned = (group) => opened.size > 0 && group.some(isOpen);
  return el("section", {},
    el("h2", {}, title, el("span", { class: "hint" }, about)), paged(groups, groupRow, { pinned }));
}

function drawList() {
  const shown = selected(cases);
  const listed = [...shown, ...(searchWords().length ? selected(elsewhere) : [])];
  const bySection = groupBy(listed, sectionOf);
  const sections = SECTIONS.filter((each) => bySection.has(each)).map((each) => section(each, bySection.get(each)));
  const nothing = el("p", { class: "hint" }, cases.length ? "No case matches." : "There are no results.");
  document.getElementById("results").replaceChildren(...(sections.length ? sections : [nothing]));
  document.getElementById("shown").value = `${count(shown.length)} of ${count(cases.length, "case")}`;
}
