
let answered = false; // A second key, pressed before the next question is up, must not change this answer.
let pointing = true; // Arrow keys change a menu at every step, so they must not send its form.

// The cookie has the token now. Out of the address bar, it is in no screenshot or copied link.
const address = new URL(location.href);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(history.state, "", address);
}

// A page that may be out of date asks for itself again. A slow answer makes it ask less often.
async function refresh(shown) {
  const started = performance.now();
  if (!document.hidden) {
    const text = await fetch(location.href).then((reply) => (reply.status === 403 ? "" : reply.text()), () => "");
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector(".page");
    if (!fresh) return; // The server has stopped, or another has taken its port.
    const busy = document.activeElement.matches("input, select") || !getSelection().isCollapsed;
    if (fresh.outerHTML !== shown && !busy) {
      shown = fresh.outerHTML;
      replace(fresh);
    }
  }
  const pause = Math.max(1000, 4 * (performance.now() - started));
  if (current.matches("[data-live]")) setTimeout(refresh, pause, shown);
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
addEventListener("submit", (event) => (answered = event.target.method === "post"));
addEventListener("pageshow", () => (answered = false));
addEventListener("pointerdown", () => (pointing = true));
addEventListener("keydown", (event) => {
  pointing = false;
  if (!answered && !isTyping(event) && !event.repeat) {
    document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
  }
});

if (current.matches("[data-live]")) setTimeout(refresh, 1000, current.outerHTML);
