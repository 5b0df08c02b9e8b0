"use strict";

const FIRST_ROWS = 20;
const MORE_ROWS = 200;
const scrolls = new Map();
let current = document.querySelector(".page");

// Most of a large report waits as text, so that the file opens quickly.
function unpacked(packed) {
  const template = document.createElement("template");
  template.innerHTML = packed.textContent;
  packed.remove();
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
    current = page;
  }
  if (target?.matches("details")) {
    target.open = true;
    target.scrollIntoView();
    target.querySelector("summary").focus({ preventScroll: true });
  } else if (moved) {
    page.tabIndex = -1;
    page.focus({ preventScroll: true });
    scrollTo(0, scrolls.get(page) ?? 0);
  }
}

function filter(list, limit = FIRST_ROWS) {
  const form = new FormData(list.querySelector("form") ?? undefined);
  const words = (form.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const facets = form.getAll("only").filter(Boolean);
  const searched = (row) => [...row.querySelectorAll("p")].map((part) => part.textContent).join(" ");
  const packed = list.querySelector("[data-rows]");
  if (packed && (words.length || facets.length || limit > FIRST_ROWS)) {
    list.querySelector(".rows").append(...unpacked(packed).children);
  }
  const rows = list.querySelector(".rows")?.children ?? [];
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
    const stops = [...current.querySelectorAll(".rows > :not([hidden]) .what a, .trial > summary")];
    stops[stops.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1)]?.focus();
  } else if (event.key === "Escape") {
    current.querySelector(".back a")?.click();
  }
});

filterAll();
route();
