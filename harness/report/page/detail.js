// Everything that is known about one case.

function detail(result, candidate) {
  const { failure, predicted, history, explanation } = result;
  return el("div", { class: "detail" },
    result.title && el("p", {}, el("b", {}, result.title)),
    references(result),
    result.again && command(result.again),
    failure && failureDetail("Failure", failure),
    predicted && failureDetail(`Predicted without a GPU${result.predicted_known ? ", and known" : ""}`, predicted),
    result.notes.length > 0 && part("Notes", el("ul", {}, result.notes.map((note) => el("li", {}, note)))),
    result.diffs.length > 0 && diffsDetail(result.diffs, candidate),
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

function describeTags({ library, device, component, phase }) {
  return [`${library} on ${device}`, component, phase].filter((tag) => tag !== "unknown").join(" · ");
}

function failureDetail(heading, failure) {
  const about = [failure.mode, describeTags(failure), failure.role, failure.location, `signature ${failure.signature}`];
  return part(heading,
    el("p", { class: "hint" }, about.filter(Boolean).join(" · ")),
    el("pre", {}, failure.message),
    failure.trace && el("details", { class: "trace" }, el("summary", {}, "Trace"), el("pre", {}, failure.trace)));
}

function diffsDetail(diffs, candidate) {
  const wrong = diffs.filter((diff) => !diff.ok);
  const state = (diff) =>
    !diff.ok ? badge("differs", "fail") : diff.checked ? badge("agrees", "pass") : badge("unchecked", "unverified");
  const row = (diff) => [
    el("code", {}, diff.name), state(diff), `${diff.dtype ?? ""}${diff.shape ? `[${diff.shape.join(", ")}]` : ""}`,
    diff.rule, rounded(diff.error), rounded(diff.allowed),
  ];
  return part("Results",
    table(["result", "", "type", "rule", "relative error", "allowed"], diffs.map(row)),
    paged(wrong, (diff) => mismatch(diff, candidate)));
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
  const percent = (rate) => `${rounded(100 * rate, 2)}%`;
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
