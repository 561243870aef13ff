// Ties the controls and the address to the list.

const lost = document.getElementById("lost");

function setFilters(chosen, { step = true } = {}) {
  filters = chosen;
  lost.hidden = true;
  showFilters();
  drawList();
  // From far down a list, the reader would otherwise land somewhere in the middle of the next.
  const list = document.getElementById("results");
  if (list.getBoundingClientRect().top < 0) (currentRow() ?? list).scrollIntoView();
  writeAddress({ step });
}

function setFilter(name, values, options) {
  const others = [...filters].filter(([other]) => other !== name);
  setFilters(new URLSearchParams([...others, ...values.filter(Boolean).map((value) => [name, value])]), options);
}

function followAddress() {
  const [kind, name, title] = readAddress();
  const isNamed = (result) => kind && (kind === "case" ? result.id : result.bug) === name;
  const named = [...cases, ...elsewhere].filter(isNamed);
  // The address may be from another night, when the case met its filters and the bug was in that section.
  if (named.length > 0 && selected(named).length === 0) filters = new URLSearchParams();
  if (elsewhere.some(isNamed) && searchWords().length === 0) filters.set("q", name);
  opened.clear();
  const rank = (result) => (sectionOf(result)[0] === title ? -1 : SECTIONS.indexOf(sectionOf(result)));
  const [target] = selected(named).sort((one, other) => rank(one) - rank(other));
  if (target) opened.add(kind === "case" ? placeOfCase(target) : placeOfBug(target));
  lost.hidden = !kind || named.length > 0;
  lost.textContent = lost.hidden ? "" : `This run has no ${kind} ${name}.`;
  showFilters();
  drawList();
  measureBar();
  const row = currentRow();
  if (row) {
    row.scrollIntoView();
    row.firstChild.focus({ preventScroll: true });
  }
}

// The bar of filters stays at the top, and its height depends on how it wraps.
function measureBar() {
  const { offsetHeight } = document.querySelector(".filters");
  document.documentElement.style.setProperty("--bar", `${offsetHeight}px`);
}

for (const select of selects) {
  for (const value of distinct(results.flatMap(FACETS[select.name]))) select.append(el("option", { value }, value));
  select.addEventListener("change", () => setFilter(select.name, [select.value]));
}
for (const button of verdictButtons) {
  button.addEventListener("click", () => {
    const [{ verdict }, chosen] = [button.dataset, filters.getAll("verdict")];
    setFilter("verdict", chosen.includes(verdict) ? chosen.filter((each) => each !== verdict) : [...chosen, verdict]);
  });
}
// Back undoes a whole search, and not one letter of it.
search.addEventListener("input", () => setFilter("q", [search.value], { step: !filters.has("q") || !search.value }));
document.getElementById("clear").addEventListener("click", () => setFilters(new URLSearchParams()));
// Following the link would take the filters out of the address.
document.querySelector("a[href='#environment']").addEventListener("click", (event) => {
  event.preventDefault();
  const panel = document.getElementById("environment");
  panel.scrollIntoView();
  panel.focus({ preventScroll: true });
});
addEventListener("popstate", followAddress);
new ResizeObserver(measureBar).observe(document.querySelector(".filters"));
startGrid();
followAddress();
