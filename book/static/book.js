// Tables

// A table that is wider than its column becomes a list of its rows, each cell with its heading.
function fitTables() {
  for (const table of document.querySelectorAll(".bd-article table:not(.coco-preview table)")) {
    const headings = [...table.querySelectorAll("thead th")].map((cell) => cell.textContent.trim());
    for (const row of table.querySelectorAll("tbody tr")) {
      for (const [column, cell] of [...row.cells].entries()) {
        const isEmpty = cell.textContent.trim() === "";
        cell.dataset.name = isEmpty ? "" : (headings[column] ?? "");
      }
    }
    table.classList.remove("coco-stacked");
    const isTooWide = table.scrollWidth > table.parentElement.clientWidth + 1;
    table.classList.toggle("coco-stacked", isTooWide);
  }
}

window.addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  fitTables();
});
window.addEventListener("resize", fitTables);
document.addEventListener("toggle", fitTables, { capture: true }); // a fold has opened

// Links

// Maths, pictures and tables change the page's height while it loads, and on a slow machine for
// long after. So a link's target is kept in view until the reader does anything.
function holdTargetInView() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  const article = document.querySelector(".bd-article");
  const [navigation] = performance.getEntriesByType("navigation");
  const isReturning = navigation?.type !== "navigate"; // the browser then restores the old place
  if (!target || !article || isReturning) return;

  const observer = new ResizeObserver(() => target.scrollIntoView({ behavior: "instant" }));
  observer.observe(article);
  for (const action of ["wheel", "pointerdown", "keydown", "resize", "hashchange"]) {
    window.addEventListener(action, () => observer.disconnect(), { once: true, passive: true });
  }
}

document.addEventListener("DOMContentLoaded", holdTargetInView);

// On a phone the contents are a drawer, which should close once a link in it is followed.
document.addEventListener("click", (event) => {
  event.target.closest("dialog a")?.closest("dialog").close();
});

// Search

const PACKAGE = /^(cc|cocolib)\./;
const sought = (new URLSearchParams(location.search).get("q") ?? "").trim().toLowerCase();

// First comes the heading or the function of exactly that name, and then the chapters with the
// words in their title. The rest of the API reference comes last.
function bonus(page, title, anchor) {
  const isReference = page.endsWith("/api");
  const heading = title.toLowerCase().split(" > ").at(-1);
  const name = sought.replace(PACKAGE, "");
  if (isReference && heading === `cocolib.${name}`) return 120;
  if (isReference && heading.endsWith(`.${name}`)) return 10;
  if (heading === sought) return 100;
  if (!anchor && heading.includes(sought)) return 20;
  return isReference ? -6 : 0;
}

// Sphinx's search splits a query into words with this. No reference has the word "cc".
var splitQuery = (query) => query.replace(PACKAGE, "").match(/[\p{Letter}\p{Number}_]+/gu) ?? [];

// Sphinx's search reads its weights from this variable.
var Scorer = {
  objNameMatch: 4,
  objPartialMatch: 2,
  objPrio: {},
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
  score: ([page, title, anchor, , score]) => score + bonus(page, title, anchor),
};
