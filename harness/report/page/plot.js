// Where a result differs and by how much: a bar for each run of the flattened array, on a log scale.

function plot(diff) {
  const [width, height, left, top, bottom] = [620, 140, 46, 8, 20];
  const floor = height - bottom;
  const powers = diff.profile.filter((value) => value > 0).map(Math.log10);
  const high = powers.length ? Math.floor(Math.max(...powers)) + 1 : 0;
  const low = powers.length ? Math.max(Math.ceil(Math.min(...powers)) - 1, high - 16) : -1;
  const y = (power) => floor - ((floor - top) * (power - low)) / (high - low);

  const ticks = [];
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 4)) {
    ticks.push(
      svg("line", { x1: left, x2: width, y1: y(power), y2: y(power) }),
      svg("text", { x: left - 6, y: y(power) + 4, "text-anchor": "end" }, powers.length ? `1e${power}` : ""),
    );
  }

  const step = (width - left) / diff.profile.length;
  const start = (run) => Math.floor((run * diff.size) / diff.profile.length);
  const bars = diff.profile.map((value, run) => {
    if (value === 0) return null;
    const peak = value === null ? top : Math.min(y(Math.log10(value)), floor - 1);
    const box = { x: left + run * step, y: peak, width: step - 1, height: floor - peak };
    const label = `near element ${start(run)}: ${value === null ? "not finite" : rounded(value)}`;
    return svg("rect", { ...box, class: value === null ? "not-finite" : "finite" }, svg("title", {}, label));
  });

  const caption = `Largest absolute difference along the flattened ${diff.name}.`;
  return el("figure", {},
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": caption },
      ticks,
      bars,
      svg("line", { x1: left, x2: width, y1: floor, y2: floor }),
      svg("text", { x: left, y: height - 4 }, "element 0"),
      svg("text", { x: width, y: height - 4, "text-anchor": "end" }, count(Math.max(diff.size - 1, 0)))),
    el("figcaption", { class: "hint" }, caption,
      diff.profile.includes(null) && [el("span", { class: "key invalid" }), "not finite"]));
}
