// Keyboard shortcuts.
let wentAt = -Infinity;

// Whether `g` has just been pressed, so that the next key names a section.
export const isGoing = () => performance.now() - wentAt < 1500;

function step(by) {
  const links = [...document.querySelectorAll("main a.opens")];
  const inDrawer = document.getElementById("drawer").open && new URLSearchParams(location.search).get("trace");
  const place = links.findIndex((link) => (inDrawer ? link.dataset.trace === inDrawer : link === document.activeElement));
  const next = links[place < 0 ? 0 : place + by];
  if (inDrawer && next?.dataset.trace) next.click();
  else next?.focus();
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  g: () => (wentAt = performance.now()),
  "/": () => document.querySelector("input[type=search]")?.select(),
  "?": () => document.getElementById("shortcuts").showModal(),
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.querySelector("details.menu[open]")?.removeAttribute("open");
    if (event.target.matches("input[type=search]")) event.target.blur();
  }
  const isTyping = event.target.matches("input:not([type=checkbox], [type=radio]), textarea, dialog select");
  if (isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || !document.body.dataset.project) return;
  const section = isGoing() && document.querySelector(`[data-go="${CSS.escape(event.key)}"]`);
  if (!section && !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  if (section) section.click();
  else KEYS[event.key]();
});
