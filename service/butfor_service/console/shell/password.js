// A browser that holds the key as a password sends it only when it is challenged. Anyone else would get a prompt over
// the sign-in form, so the server challenges a page only with `prompt`, and anything that is asked for as a picture.

const here = new URL(document.URL);
if (here.password && !here.searchParams.has("prompt")) {
  here.searchParams.set("prompt", "yes");
  location.replace(here);
} else if (navigator.webdriver && !here.searchParams.has("prompt")) {
  const probe = new Image(); // the program that drives this browser may have the key
  probe.onerror = () => {
    const [answer] = /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByName(probe.src, "resource"));
    if (answer?.responseStatus === 200) location.reload();
  };
  probe.src = here.href;
  setTimeout(() => probe.removeAttribute("src"), 1000); // if it has not, this closes the prompt
}
