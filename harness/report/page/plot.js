// Plots. Positions across are percentages and nothing is scaled, so labels keep their size on a narrow screen.

const PLOT = { top: 8, floor: 112, height: 132 };
const across = (share) => `${100 * share}%`;

// `ticks` are pairs of a height and a label. `ends` label the two ends of the other axis.
function figure(caption, ticks, ends, marks, legend) {
  const rule = (y) => svg("line", { x1: 0, x2: "100%", y1: y, y2: y });
  return el("figure", {},
    svg("svg", { width: "100%", height: PLOT.height, role: "img", "aria-label": caption },
      ticks.map(([y, label]) => [rule(y), svg("text", { x: -6, y: y + 4, "text-anchor": "end" }, label)]),
      rule(PLOT.floor),
      marks,
      svg("text", { x: 0, y: PLOT.height - 4 }, ends[0]),
      svg("text", { x: "100%", y: PLOT.height - 4, "text-anchor": "end" }, ends[1])),
    el("figcaption", { class: "hint" }, caption, legend));
}

function scale(low, high) {
  return (value) => PLOT.floor - ((PLOT.floor - PLOT.top) * (value - low)) / (high - low);
}

function logAxis(values, label = (power) => `1e${power}`) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const high = powers.length ? Math.floor(Math.max(...powers)) + 1 : 0;
  // Well below the least value, which would otherwise look like none.
  const low = powers.length ? Math.max(Math.floor(Math.min(...powers) - 0.5), high - 16) : -1;
  const ofPower = scale(low, high);
  const ticks = [];
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 4)) {
    ticks.push([ofPower(power), powers.length ? label(power) : ""]);
  }
  return { ticks, y: (value) => Math.min(ofPower(Math.log10(value)), PLOT.floor) };
}

function legendKey(className, text) {
  return el("span", { class: "legend" }, el("span", { class: `key ${className}` }), text);
}

// Where a result differs and by how much: a bar for each run of the flattened array.
function profilePlot({ name, profile, size }) {
  const { ticks, y } = logAxis(profile);
  const bars = profile.map((value, run) => {
    if (value === 0) return null;
    const peak = value === null ? PLOT.top : Math.min(y(value), PLOT.floor - 1);
    const box = { x: across(run / profile.length), width: across(0.88 / profile.length), y: peak };
    const element = Math.floor((run * size) / profile.length);
    return svg("rect", { ...box, height: PLOT.floor - peak, class: value === null ? "not-finite" : "finite" },
      svg("title", {}, `near element ${element}: ${value === null ? "not finite" : rounded(value)}`));
  });
  return figure(`Largest absolute difference along the flattened ${name}.`, ticks,
    ["element 0", count(Math.max(size - 1, 0))], bars, profile.includes(null) && legendKey("invalid", "not finite"));
}
