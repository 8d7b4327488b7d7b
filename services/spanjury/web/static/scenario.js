// The editor of a scenario's turns.
import { on } from "./page.js";

const form = document.getElementById("scenario");
const turns = document.getElementById("turns");

function read(turn) {
  const text = (part) => turn.querySelector(`[data-part=${part}]`).value;
  const tools = text("tools").split("\n").map((line) => line.trim()).filter(Boolean);
  return { message: text("message"), expect: text("expect").trim() || null, tools };
}

function changed() {
  const run = document.querySelector("#run button");
  if (run) Object.assign(run, { disabled: true, title: "Save it first" });
  if (turns) form.querySelector("[data-adds]").disabled = turns.children.length >= turns.dataset.most;
}

form.addEventListener("input", changed);

// This runs before the listener that sends the form.
form.addEventListener("submit", () => {
  if (turns) form.dataset.body = JSON.stringify({ ...JSON.parse(form.dataset.body), turns: [...turns.children].map(read) });
});

on("click", "[data-adds]", () => {
  turns.append(document.getElementById("new-turn").content.cloneNode(true));
  turns.lastElementChild.querySelector("textarea").focus();
  changed();
});

on("click", "[data-removes]", (button) => {
  button.closest("li").remove();
  changed();
});

on("click", "[data-moves]", (button) => {
  const turn = button.closest("li");
  // The neighbour moves, so that the button keeps the focus.
  if (button.dataset.moves === "up") turn.after(turn.previousElementSibling);
  else turn.before(turn.nextElementSibling);
  changed();
});
