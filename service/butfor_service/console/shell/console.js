// Every page works without this. It keeps a page's `data-live` parts fresh, by asking for the whole page again.

const PATIENCE = 10_000; // milliseconds, as is the next
const TYPING = 250;

/**
 * Fetches a page and takes its live parts. If that fails, it says so, and the old ones stay.
 * @param {string} address
 * @param {string} failure what to say then
 * @param {URLSearchParams} [body]
 */
async function update(address, failure, body) {
  const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
  const url = new URL(address);
  url.username = url.password = ""; // which fetch refuses; the browser remembers them
  let why = "butfor is not answering";
  try {
    const options = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) };
    const response = await fetch(url, body ? { ...options, method: "POST", body } : options);
    why = response.status === 401 ? "you are signed out" : `butfor answered with the error ${response.status}`;
    if (response.ok) {
      take(new DOMParser().parseFromString(await response.text(), "text/html"));
      stale.textContent = "";
      return;
    }
  } catch {
    // `why` says it.
  }
  const text = `${failure}: ${why}. ${document.getElementById("updated")?.dataset.asOf ?? ""}`;
  if (stale.textContent !== text) stale.textContent = text; // or a screen reader would repeat it
}

/**
 * Keeps what is open, focused, selected and scrolled.
 * @param {Document} fresh
 */
function take(fresh) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const selection = getSelection();
    if (!next || (selection && !selection.isCollapsed && selection.containsNode(part, true))) continue;
    for (const open of part.querySelectorAll("details[open]")) fresh.getElementById(open.id)?.setAttribute("open", "");
    if (part.isEqualNode(next)) continue;

    const focusable = "a, button, summary, [tabindex]";
    const focused = [...part.querySelectorAll(focusable)].indexOf(/** @type {Element} */ (document.activeElement));
    const scrolled = [...part.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
    part.replaceWith(next);
    next.querySelectorAll(".scroll").forEach((each, n) => (each.scrollLeft = scrolled[n] ?? 0));
    /** @type {HTMLElement | undefined} */ (next.querySelectorAll(focusable)[focused])?.focus({ preventScroll: true });
  }
}

// A notice is for once, and not for each reload.
const here = new URL(document.URL);
if (here.searchParams.has("done")) {
  here.searchParams.delete("done");
  history.replaceState(null, "", here);
}

const seconds = Number(document.body.dataset.refresh);
async function keepFresh() {
  if (!document.hidden) await update(here.href, "This page could not be refreshed");
  setTimeout(keepFresh, 1000 * seconds);
}
if (seconds) setTimeout(keepFresh, 1000 * seconds);

// A preview follows its form. One request at a time, so that the last answer is of the last keystroke.
const form = document.querySelector("form[data-preview]");
if (form instanceof HTMLFormElement) {
  let timer = 0;
  let turn = Promise.resolve();
  const fields = () => new URLSearchParams(/** @type {any} */ (new FormData(form)));
  document.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      turn = turn.then(() => update(form.action, "The preview could not follow the form", fields()));
    }, TYPING);
  });
}

// A browser that holds the key as a password sends it only when it is challenged. Anyone else would get a prompt over
// the sign-in form, so the server challenges a page only with `prompt`, and anything that is asked for as a picture.
if (document.getElementById("sign-in")?.dataset.challenged && !here.searchParams.has("prompt")) {
  if (here.password) {
    here.searchParams.set("prompt", "yes");
    location.replace(here);
  } else if (navigator.webdriver) {
    const probe = new Image(); // the program that drives this browser may have the key
    probe.onerror = () => {
      const [answer] = /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByName(probe.src, "resource"));
      if (answer?.responseStatus === 200) location.reload();
    };
    probe.src = here.href;
    setTimeout(() => probe.removeAttribute("src"), 1000); // if it has not, this closes the prompt
  }
}
