// Everything that is known about one case.

function detail(result, candidate) {
  const { failure, predicted, history, explanation } = result;
  return el("div", { class: "detail" },
    result.title && el("p", {}, el("b", {}, result.title)),
    references(result),
    result.again && command(result.again),
    failure && failureDetail("Failure", failure),
    failure && (failure.operation || failure.call || failure.place) && callDetail(failure, result.alone),
    predicted && failureDetail(`Predicted without a GPU${result.predicted_known ? ", and known" : ""}`, predicted),
    result.notes.length > 0 && part("Notes", el("ul", {}, result.notes.map((note) => el("li", {}, note)))),
    result.diffs.length > 0 && part("Results", diffsDetail(result.diffs, candidate)),
    (result.weak || result.resolution !== undefined || result.operations) && checksDetail(result),
    explanation && explanationDetail(explanation),
    history && (history.runs.length > 0 || history.first_seen) && historyDetail(result),
    result.attempts.length > 0 && attemptsDetail(result));
}

function part(heading, ...content) {
  return el("section", {}, el("h3", {}, heading), content);
}

function references({ path, line, source, script, tags }) {
  const onTheWeb = /^https?:\/\//i.test(source);
  return el("p", { class: "references" },
    path && el("code", {}, `${path}:${line}`),
    source && (onTheWeb ? el("a", { href: source, rel: "noreferrer" }, source) : el("span", {}, source)),
    script && fileLink(script, "Standalone script"),
    tags.map((tag) => badge(tag, "plain")));
}

// Encoded, and under "./", so that a file's name can never be read as a scheme or a host.
function fileLink(path, text) {
  return el("a", { href: `./${path.split("/").map(encodeURIComponent).join("/")}` }, text);
}

function command(text) {
  const code = el("code", {}, text);
  const button = el("button", { click: copy }, "Copy");
  function copy() {
    // There is no clipboard over plain HTTP, so the text is also selected, ready for Ctrl+C.
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(text).then(() => (button.textContent = "Copied"), () => {});
  }
  return el("p", { class: "command" }, code, button);
}

function describeTags({ library, device, component, operation, phase }) {
  return [`${library} on ${device}`, component, operation, phase].filter((tag) => tag && tag !== "unknown").join(" · ");
}

function failureDetail(heading, failure) {
  const { mode, symptom, role, location, signature } = failure;
  const about = [mode, symptom, describeTags(failure), role, location, `signature ${signature}`];
  return part(heading,
    el("p", { class: "hint" }, about.filter(Boolean).join(" · ")),
    el("pre", {}, failure.message),
    failure.trace && el("details", { class: "trace" }, el("summary", {}, "Trace"), el("pre", {}, failure.trace)));
}

function callDetail(failure, alone) {
  const kernels = failure.kernels.map((kernel) => ["kernel", kernel]);
  const facts = [["operation", failure.operation], ["in", failure.place], ["call", failure.call], ...kernels];
  // The reference of a call is the float64 value, rounded to the result's type.
  const againstFloat64 = (diff) => diff.sides && diff.sides[0] !== "float64" ? diff
    : { ...diff, sides: ["float64", failure.device], reference: diff.exact ?? diff.reference, exact: undefined };
  return part("The operation at fault",
    el("dl", { class: "call" }, facts.filter(([, value]) => value)
      .map(([name, value]) => [el("dt", {}, name), el("dd", {}, el("code", {}, value))])),
    failure.call_diffs.length > 0 && diffsDetail(failure.call_diffs.map(againstFloat64)),
    failure.case && [el("p", {}, fileLink(failure.case, "A case with this call alone")), command(alone)]);
}

function checksDetail({ weak, resolution, operations }) {
  const words = [
    weak && "This pass is weak.",
    resolution !== undefined && `The largest error that could have gone unnoticed is ${percent(resolution)}.`,
    operations && `Checked ${count(operations.checked, "call")} against float64.`,
    operations?.unchecked.length > 0 && `Unchecked: ${operations.unchecked.join(", ")}.`,
  ];
  return part("What was checked", el("p", {}, words.filter(Boolean).join(" ")));
}

// Older reports hold the error of the finite elements alone, which is often 0.
function errorOf({ ok, error, reference, candidate, profile }) {
  const worstIsNotFinite = [reference, candidate].some((value) => /nan|inf/i.test(value));
  return !ok && (worstIsNotFinite || (!error && profile.includes(null))) ? "not finite" : rounded(error);
}

function diffsDetail(diffs, candidate) {
  const wrong = diffs.filter((diff) => !diff.ok);
  const state = (diff) =>
    !diff.ok ? badge("differs", "fail") : diff.checked ? badge("agrees", "pass") : badge("unchecked", "unverified");
  const row = (diff) => [
    el("code", {}, diff.name), state(diff), `${diff.dtype ?? ""}${diff.shape ? `[${diff.shape.join(", ")}]` : ""}`,
    diff.rule, errorOf(diff), rounded(diff.allowed),
  ];
  return [
    table(["result", "", "type", "rule", "relative error", "allowed"], diffs.map(row)),
    paged(wrong, (diff) => mismatch(diff, candidate)),
  ];
}

function mismatch(diff, candidate) {
  const names = diff.sides ?? ["cpu", candidate === "cpu" ? "candidate" : "gpu"];
  const sides = { reference: names[0], candidate: names.at(-1) };
  // Every digit is shown, since the two sides may differ only in the last.
  const facts = [
    ["worst at", diff.index?.length ? `[${diff.index.join(", ")}]` : undefined],
    [sides.reference, diff.reference],
    [sides.candidate, diff.candidate],
    ["float64", diff.exact],
    ["nearer to it", sides[diff.nearer]],
    ["would pass", (diff.rtol ?? diff.atol) === undefined ? undefined
      : `tolerance: {rtol: ${diff.rtol ?? 0}, atol: ${diff.atol ?? 0}}`],
  ].filter(([, value]) => value !== undefined);
  return el("div", { class: "mismatch" },
    el("div", {},
      el("p", {}, el("code", {}, el("b", {}, diff.name)), " ",
        diff.problem ?? `${count(diff.differing)} of ${count(diff.size, "element")} differ`),
      el("dl", {}, facts.map(([name, value]) => [el("dt", {}, name), el("dd", {}, String(value))])),
      diff.arrays && el("p", {}, fileLink(diff.arrays, "Saved arrays"))),
    diff.profile.length > 0 && plot(diff));
}

function explanationDetail({ experiments, first_difference, sanitizer }) {
  const row = ({ switch: name, effect, workaround, detail }) => [
    name, badge(effect.replaceAll("_", " "), effect === "cures" ? "pass" : "plain"), el("code", {}, workaround), detail,
  ];
  return part("Explanation",
    first_difference && el("p", {}, "First difference: ", el("code", {}, first_difference)),
    experiments.length > 0 && table(["switch", "effect", "workaround", ""], experiments.map(row)),
    sanitizer && el("pre", {}, sanitizer));
}

function historyDetail(result) {
  const { first_seen, flips, runs } = result.history;
  const words = [
    runs.length > 0 && `${count(runs.length, "run")} since ${day(runs[0].started)}, then this one.`,
    first_seen && `This signature first appeared on ${day(first_seen)}.`,
    flips && "It has both passed and failed under the same versions.",
  ];
  return part("History", strip(result, runs), el("p", { class: "hint" }, words.filter(Boolean).join(" ")));
}

function strip(result, runs) {
  const mark = (verdict, when) => el("i", { class: verdict, title: `${when}: ${verdict}` });
  const label = `Oldest first: ${[...runs, result].map((run) => run.verdict).join(", ")}`;
  return el("span", { class: "strip", role: "img", "aria-label": label },
    runs.map((run) => mark(run.verdict, day(run.started))), mark(result.verdict, "this run"));
}

function attemptsDetail({ attempts, flakiness }) {
  const row = (attempt) => [
    `${attempt.role} on ${attempt.device}`, attempt.purpose, attempt.fresh ? "fresh" : "reused",
    badge(attempt.outcome.replaceAll("_", " "), attempt.signature ? "fail" : "plain"),
    `${attempt.seconds.toFixed(2)} s`, el("code", { class: "clipped", title: attempt.message }, attempt.message),
  ];
  return part("Attempts",
    flakiness.failures > 0 && el("p", { class: "hint" },
      `Failed ${flakiness.failures} of ${count(flakiness.runs, "run")}. The 95% interval of its failure rate is `,
      `${percent(flakiness.rate_low)} to ${percent(flakiness.rate_high)}.`),
    table(["target", "purpose", "process", "outcome", "time", ""], attempts.map(row)));
}
