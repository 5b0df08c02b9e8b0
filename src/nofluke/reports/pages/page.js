"use strict";

const IS_SERVED = !document.getElementById("left-out"); // Only a report has that page.
const FIRST_ROWS = 20;
const MORE_ROWS = 200;
const scrolls = new Map();
const places = new Map(); // By page, the link by which the reader left it.
const ranks = new WeakMap(); // By row, its place before any search.
let current = document.querySelector(".page");
let listPage = null; // The run, grid or comparison from which a case was opened.
const isCase = (page) => /-c\d+$|^left-out$/.test(page.id);

// Most of a large report waits as text, so that the file opens quickly.
function unpacked(packed) {
  packed.remove();
  if (packed.firstElementChild) return packed.firstElementChild; // A page that the viewer fetched is parsed.
  const template = document.createElement("template");
  template.innerHTML = packed.textContent;
  return template.content.firstElementChild;
}

// The file holds each image once, perhaps on a page that is still packed.
function showFiles(page) {
  for (const copy of page.querySelectorAll("[data-file]")) {
    const mark = `data-original="${copy.dataset.file}"`;
    if (!document.querySelector(`[${mark}]`)) {
      const packed = [...document.querySelectorAll("[data-page]")].find((one) => one.textContent.includes(mark));
      if (packed) page.after(unpacked(packed));
    }
    const source = copy.matches("img") ? "src" : "href";
    const url = document.querySelector(`[${mark}]`)?.getAttribute(source);
    if (url) copy.setAttribute(source, url);
    delete copy.dataset.file;
  }
}

// An address such as #r0-c3-t7 names a run, a case and a trial. Show as much of that as the file has.
function route() {
  const id = location.hash.slice(1);
  const pageId = id.replace(/-t\d+$/, "");
  const packed = document.querySelector(`[data-page="${CSS.escape(pageId)}"]`);
  if (packed) current.after(unpacked(packed));
  const target =
    document.getElementById(id) ??
    document.getElementById(pageId) ??
    (/-c\d+/.test(id) ? document.getElementById("left-out") : null);
  const page = target?.closest(".page") ?? document.querySelector(".page");
  if (page) showFiles(page);
  const moved = page !== current;
  if (moved) {
    current.hidden = true;
    page.hidden = false;
    if (!isCase(current) && places.has(current)) listPage = current;
    current = page;
    if (!places.has(page)) page.querySelectorAll("[data-list]:has(table)").forEach((list) => filter(list));
  }
  if (target?.matches("details")) {
    target.open = true;
    target.scrollIntoView();
    target.querySelector("summary").focus({ preventScroll: true });
  } else if (moved) {
    page.tabIndex = -1;
    (places.get(page) ?? page).focus({ preventScroll: true });
    scrollTo(0, scrolls.get(page) ?? 0);
  }
}

// Puts the row whose id is exactly what was typed first, and the others back where they were.
function inOrder(parent, typed) {
  const rows = [...(parent?.children ?? [])];
  rows.forEach((row, at) => ranks.has(row) || ranks.set(row, at));
  const idOf = (row) => row.querySelector(".what a")?.textContent.toLowerCase().trim().replace(/\s+/g, " ");
  const exact = new Set(typed ? rows.filter((row) => idOf(row) === typed) : []);
  const sorted = [...rows].sort((a, b) => exact.has(b) - exact.has(a) || ranks.get(a) - ranks.get(b));
  if (sorted.some((row, at) => row !== rows[at])) parent.append(...sorted);
  return sorted;
}

function filter(list, limit = FIRST_ROWS) {
  const form = new FormData(list.querySelector("form") ?? undefined);
  const words = (form.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const facets = form.getAll("only").filter(Boolean);
  const searched = (row) => [...row.querySelectorAll("p, pre")].map((part) => part.textContent).join(" ");
  const packed = list.querySelector("[data-rows]");
  if (packed && (words.length || facets.length || limit > FIRST_ROWS)) {
    list.querySelector(".rows").append(...unpacked(packed).children);
  }
  const rows = inOrder(list.querySelector(".rows"), words.join(" "));
  let found = 0;
  for (const row of rows) {
    const text = words.length ? searched(row).toLowerCase() : "";
    const matches =
      facets.every((facet) => row.dataset.facets.split(" ").includes(facet)) &&
      words.every((word) => text.includes(word));
    row.hidden = !matches || ++found > limit;
  }
  const more = list.querySelector(".more");
  if (!more) return;
  const waiting = packed?.isConnected ? Number(packed.dataset.rows) : 0;
  const shown = Math.min(found, limit);
  found += waiting;
  more.hidden = shown === rows.length + waiting;
  more.firstElementChild.textContent = found ? `${shown} of ${found.toLocaleString("en")}` : "Nothing matches.";
  more.lastElementChild.hidden = shown === found;
  more.lastElementChild.onclick = () => filter(list, limit + MORE_ROWS);
}

function filterAll() {
  document.querySelectorAll("[data-list]").forEach((list) => filter(list));
}

function trialOf(event) {
  const strip = event.target.parentElement;
  return strip?.dataset.trial && event.target.className !== "n" ? [...strip.children].indexOf(event.target) : null;
}

// A report's pages stay in one document. The viewer's are loaded anew, so their places go in the tab's storage.
function keepPlace(event) {
  const link = event.target.closest("a[href]") ?? event.target.closest(".rows > *")?.querySelector(".what a[href]");
  if (!link || link.closest(".back, .top")) return;
  places.set(current, link);
  if (IS_SERVED) {
    const twins = [...current.querySelectorAll("a")].filter((one) => one.href === link.href);
    const place = { page: location.href, link: link.href, nth: twins.indexOf(link) };
    sessionStorage.setItem(location.pathname, JSON.stringify(place));
  }
}

function returnToPlace() {
  const placeIn = (path) => JSON.parse(sessionStorage.getItem(path));
  const back = current.querySelector(".back a");
  const left = back && placeIn(back.pathname);
  if (left && new URL(left.link).pathname === location.pathname) back.href = left.page; // With its search.
  const place = placeIn(location.pathname);
  if (place?.page !== location.href) return;
  sessionStorage.removeItem(location.pathname);
  const link = [...current.querySelectorAll("a")].filter((one) => one.href === place.link)[place.nth];
  // The browser moves the focus when it scrolls to the address's fragment, which it does as the page loads.
  addEventListener("load", () => setTimeout(() => link?.focus()));
}

function isTyping(event) {
  return event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select");
}

addEventListener("hashchange", route);
addEventListener("input", (event) => {
  const list = event.target.closest("[data-list]");
  if (list) filter(list);
});
addEventListener("submit", (event) => {
  if (event.target.closest("[data-list]")) event.preventDefault();
});
addEventListener("mouseover", (event) => {
  const index = trialOf(event);
  if (index !== null) event.target.title = `trial ${index}`;
});
addEventListener("click", (event) => {
  scrolls.set(current, scrollY);
  keepPlace(event);
  if (event.target.matches(".media img")) event.target.classList.toggle("whole");
  const index = trialOf(event);
  if (index !== null) location.href = event.target.parentElement.dataset.trial.replaceAll("{}", index);
});
addEventListener("keydown", (event) => {
  if (isTyping(event)) return;
  if (event.key === "/") {
    event.preventDefault();
    [...current.querySelectorAll("input[type=search]")].at(-1)?.focus();
  } else if (event.key === "j" || event.key === "k") {
    const stops = [...current.querySelectorAll(".rows > :not([hidden]) .what a[href], .fold > summary, .trial > summary")];
    stops[stops.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1)]?.focus();
  } else if (event.key === "Escape") {
    if (isCase(current) && listPage) location.hash = listPage.id;
    else current.querySelector(".back a")?.click();
  }
});

filterAll();
route();
if (IS_SERVED) returnToPlace();
