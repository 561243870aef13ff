// What the reader has chosen: the filters, and the rows that are open. The address holds it, after its "#".

const search = document.getElementById("search");
const selects = [...document.querySelectorAll(".filters select")];
const verdictButtons = [...document.querySelectorAll("[data-verdict]")];

let filters = new URLSearchParams();
// Rows by their place, the latest last. They stay open while a filter hides them.
let opened = new Set();

const placeOfCase = (result) => String(new URLSearchParams({ case: result.id }));
// A bug has a row in each section that holds one of its cases.
const placeOfBug = (result) => String(new URLSearchParams({ bug: result.bug, in: sectionOf(result)[0] }));
const searchWords = () => (filters.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);

function selected(among) {
  const [words, verdicts] = [searchWords(), filters.getAll("verdict")];
  const facets = Object.keys(FACETS).filter((name) => filters.has(name)).map((name) => [name, filters.get(name)]);
  const flags = Object.keys(FLAGS).filter((flag) => verdicts.includes(flag));
  return among.filter((result) =>
    (verdicts.length === 0 || verdicts.includes(result.verdict) || flags.some((flag) => FLAGS[flag](result))) &&
    facets.every(([name, value]) => FACETS[name](result).includes(value)) &&
    words.every((word) => searchText(result).includes(word)));
}

// An address from another night may name a value that this run lacks. It gets a control, so that it can be seen.
function showFilters() {
  search.value = filters.get("q") ?? "";
  for (const select of selects) {
    const value = filters.get(select.name) ?? "";
    if (![...select.options].some((option) => option.value === value)) select.append(el("option", { value }, value));
    select.value = value;
    select.hidden = select.options.length === 1;
    select.classList.toggle("set", value !== "");
  }
  for (const button of verdictButtons) {
    button.setAttribute("aria-pressed", String(filters.getAll("verdict").includes(button.dataset.verdict)));
  }
}

// The open row that was opened last, of those that the filters show.
function currentRow() {
  const rows = new Map([...document.querySelectorAll("[data-place][open]")].map((row) => [row.dataset.place, row]));
  return rows.get([...opened].findLast((place) => rows.has(place)));
}

function writeAddress({ step = false } = {}) {
  const address = `#${[String(filters), currentRow()?.dataset.place].filter(Boolean).join("&")}`;
  if (address !== (location.hash || "#")) history[step ? "pushState" : "replaceState"](null, "", address);
}

// Gives the kind, the name and the section of the row that it points to, if any.
function readAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value);
  const hasButton = (verdict) => verdictButtons.some((button) => button.dataset.verdict === verdict);
  filters = new URLSearchParams(given.filter(([name, value]) =>
    name === "q" || Object.hasOwn(FACETS, name) || (name === "verdict" && hasButton(value))));
  const [kind, name] = given.find(([name]) => name === "case" || name === "bug") ?? [];
  return [kind, name, new Map(given).get("in")];
}
