// Drift and cost: what has moved since an earlier run, and over the nights.

const METRICS = {
  time: { ratio: "time_ratio", field: "seconds", text: duration, caption: "Time of one call" },
  memory: { ratio: "memory_ratio", field: "peak_bytes", text: bytes, caption: "Peak memory" },
};

function duration(seconds) {
  const [unit, name] = seconds >= 1 || seconds === 0 ? [1, "s"] : seconds >= 1e-3 ? [1e-3, "ms"] : [1e-6, "µs"];
  return `${rounded(seconds / unit)} ${name}`;
}

function bytes(amount) {
  const power = Math.min(Math.max(Math.floor(Math.log2(amount) / 10), 0), 3);
  return `${rounded(amount / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

const growth = (ratio) =>
  ratio === undefined ? "up from nothing" : `${ratio < 1 ? "-" : "+"}${percent(Math.abs(ratio - 1))}`;
const driftSize = (size) => (size === undefined ? "in presence, shape, type, whole numbers or NaN" : `by ${percent(size)}`);
const driftBadge = (size) => badge(size === undefined ? "drift" : `drift: ${percent(size)}`, "drift");

function movementMarks({ drift, cost }) {
  const changed = (metric) => {
    const ratio = cost[METRICS[metric].ratio];
    return badge(`${metric} ${growth(ratio)}`, ratio < 1 ? "fixed" : "cost");
  };
  return [
    drift?.changed && driftBadge(drift.size),
    cost && [cost.metrics.map(changed), el("span", { class: "hint" }, duration(cost.seconds))],
  ];
}

function heldAgainst({ changed, since, versions }) {
  if (!changed) return null;
  const list = versionList(versions);
  return el("div", { class: "turn" },
    el("span", { class: "hint" }, `${list ? "Changed" : "No version changed"} since ${since ? minute(since) : "then"}`),
    list);
}

function driftDetail({ drift, history }) {
  const nights = history?.nights ?? [];
  const plotted = nights.some((night) => night.drifted);
  if (!drift && !plotted) return null;
  const sinceSaved = (diff) => ({ ...withoutTolerance(diff), sides: ["saved", "now"] });
  return part("Drift",
    drift && el("p", {}, drift.changed ? `${listing(drift.names, 8)} moved ${driftSize(drift.size)}.`
      : `Its results have not moved${drift.since ? ` since ${minute(drift.since)}` : ""}.`),
    drift && heldAgainst(drift),
    drift?.diffs.length > 0 && diffsDetail(drift.diffs.map(sinceSaved)),
    plotted && el("div", { class: "plots" }, driftPlot(nights)));
}

function costDetail({ cost, history }) {
  const nights = history?.nights ?? [];
  const plots = Object.keys(METRICS).map((name) => costPlot(nights, name)).filter(Boolean);
  if (!cost && plots.length === 0) return null;
  const measured = (name) => {
    const { field, text, ratio } = METRICS[name];
    const change = cost.metrics.includes(name) ? ` (${growth(cost[ratio])})`
      : cost.unconfirmed.includes(name) ? ` (${growth(cost[ratio])}, but not confirmed)`
      : (cost[ratio] ?? 1) !== 1 ? ` (${growth(cost[ratio])}, which does not count as a change)` : "";
    return cost[field] === undefined ? undefined : text(cost[field]) + change;
  };
  return part("Cost",
    cost && facts([
      ["one call", measured("time")],
      ["peak memory", measured("memory")],
      ["first call", `${duration(cost.compile_seconds)} more`],
    ]),
    cost && heldAgainst(cost),
    plots.length > 0 && el("div", { class: "plots" }, plots));
}

// `points` have a night's `started`, a height `y`, a `text` and a `kind`.
function nightsPlot(caption, ticks, points, { joined = false, legend }) {
  const x = (index) => across((index + 0.5) / points.length);
  const stroke = (point, index) => joined
    ? index > 0 && svg("line", { class: "trend", x1: x(index - 1), y1: points[index - 1].y, x2: x(index), y2: point.y })
    : svg("line", { class: "trend", x1: x(index), y1: PLOT.floor, x2: x(index), y2: point.y });
  const dot = ({ started, y, text, kind }, index) =>
    svg("circle", { cx: x(index), cy: y, r: kind === "steady" ? 2.5 : 4, class: kind },
      svg("title", {}, `${minute(started)}: ${text}`));
  const ends = [points[0], points.at(-1)].map(({ started }) => minute(started));
  return figure(caption, ticks, ends, [points.map(stroke), points.map(dot)], legend);
}

function marked(nights, className, what) {
  const days = distinct(nights.map(({ started }) => day(started))).reverse();
  return days.length > 0 && legendKey(className, `${what} on ${listing(days, 2)}`);
}

function driftPlot(nights) {
  const { ticks, y } = logAxis(nights.map((night) => night.drift), (power) => percent(10 ** power));
  const labelled = [...ticks.filter(([height]) => height < PLOT.floor - 12), [PLOT.floor, "none"]];
  // A move that has no size lies at the top, in a colour of its own, since the axis does not speak for it.
  const points = nights.map(({ started, drifted, drift }) =>
    !drifted ? { started, y: PLOT.floor, text: "no drift", kind: "steady" }
    : drift === undefined ? { started, y: PLOT.top, text: `moved ${driftSize(drift)}`, kind: "bad" }
    : { started, y: y(drift), text: `moved ${driftSize(drift)}`, kind: "drift" });
  const key = (kind, what) => marked(points.filter((point) => point.kind === kind), kind, what);
  return nightsPlot("How far its results moved in each run.", labelled, points,
    { legend: [key("drift", "drifted"), key("bad", `moved ${driftSize()}`)] });
}

// From zero, so that noise looks as small as it is.
function costPlot(all, name) {
  const { field, text, caption } = METRICS[name];
  const changed = (night) => night.metrics.includes(name);
  const nights = all.filter((night) => night[field] !== undefined);
  if (nights.length < 2) return null;
  const most = Math.max(...nights.map((night) => night[field]));
  const y = scale(0, most || 1);
  const points = nights.map((night) => ({
    started: night.started, y: y(night[field]), text: text(night[field]), kind: changed(night) ? "cost" : "steady",
  }));
  const ticks = (most ? [most, most / 2, 0] : [0]).map((value) => [y(value), text(value)]);
  return nightsPlot(`${caption}.`, ticks, points,
    { joined: true, legend: marked(nights.filter(changed), "cost", "changed") });
}
