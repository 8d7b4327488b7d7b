// The editor of a case's assertions. Each change is tried on the recording at once.
import { attempt, valuesOf } from "./forms.js";
import { callApi, on } from "./page.js";

const form = document.getElementById("assertions");
const list = document.getElementById("assertion-list");
const alert = form.querySelector("[role=alert]");
let fieldCount = 0;
let edits = 0;

// Several assertions may have a field of one name.
function labelFields(assertion) {
  for (const label of assertion.querySelectorAll(".field > label")) {
    label.htmlFor = label.nextElementSibling.id = `assertion-field-${fieldCount++}`;
  }
}

function assertionIn(element) {
  const values = valuesOf(element);
  // A list that was left out means something other than an empty one, and both look alike.
  if (values.tools?.length === 0 && !element.hasAttribute("data-no-tools")) values.tools = null;
  return values;
}

const assertions = () => [...list.children].map(assertionIn);

function show({ recorded, draft_reason }) {
  [...list.children].forEach((element, place) => {
    const { status, about, reason } = recorded.findings[place];
    const badge = { className: `badge ${status === "undecided" ? "ungraded" : status}`, textContent: status[0].toUpperCase() + status.slice(1) };
    Object.assign(element.querySelector("[data-status]"), badge);
    element.querySelector("[data-about]").textContent = about;
    element.querySelector("[data-reason]").textContent = reason;
  });
  Object.assign(document.getElementById("draft"), { textContent: draft_reason, hidden: !draft_reason });
  document.getElementById("sound").hidden = Boolean(draft_reason);
  alert.hidden = true;
}

const readable = (message) => message.replaceAll(/body\.assertions\.(\d+)\.\w+\.?/g, (_, place) => `Assertion ${Number(place) + 1} `);

async function preview() {
  const edit = ++edits;
  await new Promise((resume) => setTimeout(resume, 150));
  if (edit !== edits || !form.checkValidity()) return;
  try {
    const answer = await callApi("POST", `${form.dataset.case}/preview`, { assertions: assertions() });
    if (edit === edits) show(JSON.parse(answer));
  } catch (error) {
    if (edit === edits) Object.assign(alert, { textContent: readable(error.message), hidden: false });
  }
}

[...list.children].forEach(labelFields);
on("input", "#assertion-list", preview);

on("change", "#adding", (select) => {
  list.append(document.getElementById(`new-${select.value}`).content.cloneNode(true));
  labelFields(list.lastElementChild);
  list.lastElementChild.querySelector("[data-kind]")?.focus();
  select.value = "";
  preview();
});

on("click", "[data-removes]", (button) => {
  button.closest(".assertion").remove();
  preview();
});

on("submit", "#assertions", (_, event) => {
  event.preventDefault();
  attempt(form, event.submitter, async () => {
    const change = { version: Number(form.dataset.version), assertions: assertions() };
    await callApi("PATCH", form.dataset.case, change).catch((error) => Promise.reject(new Error(readable(error.message))));
    location.reload();
    return "leaving";
  });
});
