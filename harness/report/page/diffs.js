// Results held against the reference's: each mismatch with its evidence, and a table of them all.

const FIRST_MISMATCHES = 3;

// Older reports hold the error of the finite elements alone, which is often 0.
function isNotFinite({ ok, error, reference, candidate, profile }) {
  return !ok && ([reference, candidate].some((value) => /nan|inf/i.test(value)) || (!error && profile.includes(null)));
}

// Integers have no relative error, and nor has a result whose reference is all zeros.
function errorOf(diff) {
  if (isNotFinite(diff)) return "not finite";
  if (diff.error !== undefined || diff.ok || !diff.differing) return rounded(diff.error);
  const largest = Math.max(0, ...diff.profile);
  const by = largest > 0 && diff.dtype !== "bool" ? `, by up to ${rounded(largest)}` : "";
  return `${percent(diff.differing / diff.size)} of elements${by}`;
}

function describeMismatch(diff) {
  if (diff.problem) return diff.problem;
  const elements = `${count(diff.differing)} of ${count(diff.size, "element")} differ${diff.size === 1 ? "s" : ""}`;
  // Where a few elements stand out, the error of the whole says nothing.
  return diff.error > (diff.allowed ?? 0) && !isNotFinite(diff) ? `${percent(diff.error)} off, ${elements}` : elements;
}

// The worst first. One with no relative error is wrong outright.
function mismatchesOf(diffs) {
  const size = (diff) => (isNotFinite(diff) ? undefined : diff.error) ?? Number.MAX_VALUE;
  return diffs.filter((diff) => !diff.ok).sort((one, other) => size(other) - size(one));
}

// A case's `tolerance` is for its own results against the reference's, and not for a call within it, or for drift.
const withoutTolerance = (diff) => ({ ...diff, rtol: undefined, atol: undefined });

// One that all of them would meet, if each has one.
function toleranceFor(diffs) {
  if (diffs.some(({ rtol, atol }) => (rtol ?? atol) === undefined)) return undefined;
  const widest = (name) => diffs.reduce((most, diff) => Math.max(most, diff[name] ?? 0), 0);
  return `tolerance: {rtol: ${widest("rtol")}, atol: ${widest("atol")}}`;
}

// The reference of a call is the float64 value, rounded to the result's type.
function callDiffs({ call_diffs, device }) {
  return call_diffs.map(withoutTolerance).map((diff) => diff.sides && diff.sides[0] !== "float64" ? diff
    : { ...diff, sides: ["float64", device], reference: diff.exact ?? diff.reference, exact: undefined,
      nearer: undefined });
}

function sidesOf(diff) {
  const names = diff.sides ?? ["cpu", candidate === "cpu" ? "candidate" : "gpu"];
  return { reference: names[0], candidate: names.at(-1) };
}

function diffsDetail(diffs) {
  const wrong = mismatchesOf(diffs);
  const rest = diffs.filter((diff) => diff.ok)
    .sort((one, other) => one.checked - other.checked || (other.allowed ?? 0) - (one.allowed ?? 0));
  const row = (diff) => [
    !diff.ok ? badge("differs", "fail") : diff.checked ? badge("agrees", "pass") : badge("unchecked", "unverified"),
    el("code", {}, diff.name), `${diff.dtype ?? ""}${diff.shape ? `[${diff.shape.join(", ")}]` : ""}`,
    diff.rule, errorOf(diff), rounded(diff.allowed),
  ];
  const all = () => table(["", "result", "type", "rule", "relative error", "allowed"], [...wrong, ...rest].map(row));
  const tally = `All ${count(diffs.length, "result")}: ${count(wrong.length)} differ${wrong.length === 1 ? "s" : ""}`;
  const forAll = wrong.length > 1 && toleranceFor(wrong);
  return [
    wrong.length > 0 && paged(wrong, mismatch, { size: FIRST_MISMATCHES }),
    forAll && el("p", { class: "for-all" }, `All ${count(wrong.length)} would pass with `, el("code", {}, forAll)),
    diffs.length > UNFOLDED_ROWS ? folded("all-results", tally, all) : all(),
  ];
}

function mismatch(diff) {
  const sides = sidesOf(diff);
  return el("div", { class: "mismatch" },
    el("div", {},
      el("p", {}, el("code", {}, el("b", {}, diff.name)), ": ", describeMismatch(diff)),
      facts([
        ["worst at", diff.index?.length ? `[${diff.index.join(", ")}]` : undefined],
        [sides.reference, exactly(diff.reference)],
        [sides.candidate, exactly(diff.candidate)],
        ["float64", exactly(diff.exact)],
        ["nearer to it", sides[diff.nearer]],
        ["would pass", toleranceFor([diff])],
      ]),
      diff.arrays && el("p", {}, fileLink(diff.arrays, "Saved arrays"))),
    // Huge integers may differ by less than a float can tell.
    diff.profile.some((value) => value !== 0) && profilePlot(diff));
}
