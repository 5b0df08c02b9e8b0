
const PATIENCE = 120_000; // Milliseconds before a request counts as failed.
const unsaved = new Map(); // Labels that the server has yet to confirm, by their form.
let saving = false;
let answered = false; // A second key, pressed before the next question is up, must not change this answer.
let pointing = true; // Arrow keys change a menu at every step, so they must not send its form.

// The cookie is sent only under a path that is new at each start. Tabs share the latest one.
function underRoot(link) {
  const url = new URL(link, location.href);
  url.pathname = url.pathname.replace(/^\/(s-[0-9a-f]+\/)?/, localStorage.getItem("root") ?? "/");
  url.searchParams.delete("token");
  return url;
}

const root = document.querySelector(".brand").pathname;
const latestRoot = localStorage.getItem("root");
if (root !== "/") {
  localStorage.setItem("root", root);
  // Out of the address bar, the token is in no screenshot or copied link.
  history.replaceState(history.state, "", underRoot(location.href));
} else if (latestRoot && !location.pathname.startsWith(latestRoot)) {
  location.replace(underRoot(location.href)); // This address was typed, or is from before a restart.
}

function warn(text) {
  const note = document.querySelector(".trouble");
  note.textContent = text;
  note.hidden = !text;
}

function send(url, options) {
  return fetch(underRoot(url), { ...options, signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
}

// Says why a request failed, and what would make the next one work.
async function whyFailed(reply) {
  if (!reply) return `The viewer is not answering. If it has stopped, run nofluke view --port ${location.port}.`;
  if (reply.status === 403) return "The viewer has restarted. Open the address that it printed, in another tab.";
  const page = await pageIn(reply);
  return page?.textContent.trim().replace(/\s*\n\s*/, ". ") ?? `The viewer answered with status ${reply.status}.`;
}

async function pageIn(reply) {
  const text = await reply.text().catch(() => "");
  return new DOMParser().parseFromString(text, "text/html").querySelector(".page");
}

// A page that may be out of date asks for itself again. A slow answer makes it ask less often.
async function refresh(shown, source) {
  const started = performance.now();
  if (!document.hidden) {
    const reply = await send(source ?? location.href);
    const fresh = reply?.ok || reply?.status === 404 ? await pageIn(reply) : null;
    warn(fresh ? "" : `This page is out of date, and keeps trying. ${await whyFailed(reply)}`);
    const busy = document.activeElement.matches("input, select") || !getSelection().isCollapsed;
    if (fresh && fresh.outerHTML !== shown && !busy) {
      shown = fresh.outerHTML;
      replace(fresh);
    }
  }
  const pause = Math.min(30_000, Math.max(1000, 4 * (performance.now() - started)));
  if (current.matches("[data-live]")) setTimeout(refresh, pause, shown, current.dataset.whole ?? source);
}

// The page stays until the server has every label, and sends each again for as long as it takes.
async function saveLabels() {
  saving = true;
  let last;
  while (unsaved.size) {
    const [[form, answer]] = unsaved;
    const body = new URLSearchParams({ answer });
    const reply = await send(form.action, { method: "POST", body, redirect: "manual" });
    if (reply?.type === "opaqueredirect") {
      if (unsaved.get(form) === answer) unsaved.delete(form);
      last = form;
    } else {
      answered = false;
      warn(`Your label is not saved yet. Keep this page open: it keeps trying. ${await whyFailed(reply)}`);
      await new Promise((later) => setTimeout(later, 1000));
    }
  }
  saving = false;
  answered = true;
  leave(last);
}

// Goes on to the next question, or shows the trial again with its new grade.
function leave(form) {
  if (form.dataset.next) return location.assign(underRoot(form.dataset.next));
  const trial = form.closest(".trial");
  const here = underRoot(location.href);
  here.searchParams.delete("page");
  here.searchParams.set("trial", trial.id.split("-t").at(-1));
  here.hash = trial.id;
  history.replaceState(history.state, "", here);
  location.reload();
}

// Keeps the runs that the reader had chosen to compare, and the link that the keyboard was on.
function replace(page) {
  const focused = document.activeElement.getAttribute("href");
  const chosen = current.querySelector("[data-chosen]");
  if (chosen) page.querySelector(".compare")?.replaceWith(chosen);
  current.replaceWith(page);
  current = page;
  filterAll();
  if (focused) page.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

addEventListener("change", (event) => {
  const form = event.target.form;
  if (form.matches(".compare")) form.dataset.chosen = "";
  else if (pointing && event.target.matches("select")) form.requestSubmit();
});
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  answered = true;
  unsaved.set(event.target, event.submitter.value);
  if (!saving) saveLabels();
});
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
addEventListener("pageshow", () => (answered = false));
addEventListener("pointerdown", () => (pointing = true));
addEventListener("keydown", (event) => {
  pointing = false;
  if (!answered && !isTyping(event) && !event.repeat) {
    document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
  }
});

if (current.matches("[data-live]")) {
  setTimeout(refresh, current.dataset.whole ? 0 : 1000, current.outerHTML, current.dataset.whole);
}
