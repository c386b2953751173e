// What was typed in a long form outlives its page: after a link, a pause or a new sign-in, the form offers it back.

const form = /** @type {HTMLFormElement} */ (document.querySelector("form[data-preview]"));
const offer = /** @type {HTMLFormElement} */ (document.getElementById("draft"));
const typed = () => String(new URLSearchParams(/** @type {any} */ (new FormData(form))));

function keep() {
  sessionStorage.setItem("draft", JSON.stringify({ action: form.action, fields: typed() }));
  offer.hidden = true;
}
document.addEventListener("input", keep);

const kept = JSON.parse(sessionStorage.getItem("draft") ?? "{}");
const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
if (offer.dataset.method === "POST" && arrival.type === "navigate") {
  keep(); // it has just gained or lost a row
} else if (kept.action === form.action && kept.fields !== typed()) {
  offer.hidden = false;
  offer.addEventListener("formdata", ({ formData }) => new URLSearchParams(kept.fields).forEach((text, name) => formData.append(name, text)));
  offer.addEventListener("reset", () => {
    sessionStorage.removeItem("draft");
    offer.hidden = true;
  });
}
