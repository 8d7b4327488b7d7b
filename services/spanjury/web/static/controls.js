// Rows, tabs, menus, dialogs and small buttons.
import { callApi, on, toast } from "./page.js";

const LONGEST_JSON = 300_000;

on("click", "tbody tr", (row, event) => {
  if (event.target.closest("a, button, input, label") || !getSelection().isCollapsed) return;
  row.querySelector("a.opens")?.dispatchEvent(new MouseEvent("click", event));
});

export function selectTab(tab) {
  const tabs = [...tab.parentElement.children];
  const panels = tab.parentElement.parentElement.querySelectorAll(":scope > [role=tabpanel]");
  tabs.forEach((each, place) => {
    each.ariaSelected = each === tab;
    each.tabIndex = each === tab ? 0 : -1;
    panels[place].hidden = each !== tab;
  });
  const panel = panels[tabs.indexOf(tab)];
  if (panel.dataset.json && !panel.whole) loadJson(panel).catch((error) => toast(error.message));
}

async function loadJson(panel) {
  const text = await callApi("GET", panel.dataset.json);
  // Numbers keep their digits, which a 64-bit id would lose.
  const exact = (_, value, read) => (typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(read.source) : value);
  panel.whole = JSON.stringify(JSON.parse(text, exact), null, 2);
  const cut = panel.whole.length > LONGEST_JSON ? "\n… Copy takes all of it." : "";
  panel.querySelector("pre").textContent = panel.whole.slice(0, LONGEST_JSON) + cut;
}

on("click", "[role=tab]", selectTab);

on("keydown", "[role=tab]", (tab, event) => {
  const next = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[event.key];
  if (!next) return;
  next.focus();
  selectTab(next);
});

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(event.target) || event.target.closest("a")) menu.open = false;
  }
});

on("click", "[data-opens]", (button) => document.getElementById(button.dataset.opens).showModal());
on("click", "[data-closes]", (button) => button.closest("dialog").close());

on("mousedown", "dialog", (dialog, event) => {
  const box = dialog.getBoundingClientRect();
  const outside = event.clientX < box.left || event.clientX > box.right || event.clientY < box.top || event.clientY > box.bottom;
  if (event.target === dialog && outside) dialog.close();
});

on("click", "[data-copies]", async (button) => {
  const code = button.previousElementSibling;
  // Without TLS there is no clipboard to write to.
  if (!navigator.clipboard) return getSelection().selectAllChildren(code);
  await navigator.clipboard.writeText(button.closest("[data-json]")?.whole ?? code.textContent);
  toast("Copied");
});

on("click", "[data-frames]", (button) => {
  button.replaceWith(Object.assign(document.createElement("iframe"), { src: button.dataset.frames, title: "Image" }));
});

on("click", "[data-theme-switch]", () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
  dispatchEvent(new Event("themechange"));
});
