// Building blocks. Strings only ever become text nodes, so nothing from a case can act as markup.

const PAGE_SIZE = 50;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function table(headings, rows) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el("div", { class: "scroll" }, el("table", {}, line("th", headings), rows.map((row) => line("td", row))));
}

// The body is built when it is first opened, which keeps a page of 10,000 results small.
function folded(className, summary, body) {
  const details = el("details", { class: className }, el("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(body()), { once: true });
  return details;
}

function paged(items, draw) {
  let drawn = 0;
  const more = el("button", { class: "more", click: extend });
  const list = el("div", { class: "rows" }, more);
  function extend() {
    more.before(...items.slice(drawn, (drawn += PAGE_SIZE)).map(draw));
    if (drawn >= items.length) more.remove();
    else more.textContent = `Show more (${count(items.length - drawn)} left)`;
  }
  extend();
  return list;
}

function badge(text, className = text) {
  return el("span", { class: `badge ${className}` }, text);
}

function count(number, noun) {
  const digits = number.toLocaleString("en");
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

function rounded(value, digits = 3) {
  if (typeof value !== "number") return value === undefined ? "" : String(value);
  const short = Number(value.toPrecision(digits));
  return short !== 0 && (Math.abs(short) < 1e-3 || Math.abs(short) >= 1e7) ? short.toExponential() : String(short);
}

function percent(share) {
  return `${rounded(100 * share, share < 1 ? 2 : 3)}%`;
}

function day(moment) {
  return moment.slice(0, 10);
}
