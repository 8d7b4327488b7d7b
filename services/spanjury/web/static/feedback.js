// The fields for scores, and the feedback panel of a trace or conversation.
import { callApi, fetchPart, on, toast } from "./page.js";

export function answerOf(line) {
  const typed = line.querySelector("input:not([type=radio])");
  if (!typed) return JSON.parse(line.querySelector(":checked")?.value ?? "null");
  return typed.value.trim() === "" ? null : typed.type === "number" ? typed.valueAsNumber : typed.value;
}

// What is filled in, as { label, scores }. A part with no answer is left out.
export function answersIn(form) {
  const answers = {};
  for (const line of form.querySelectorAll("[data-answers]")) {
    const [, part, name] = line.dataset.answers.match(/(\w+)\.(.*)/);
    if (answerOf(line) !== null) (answers[part] ??= {})[name] = answerOf(line);
  }
  return answers;
}

export const noteIn = (form) => form.elements.note.value.trim() || null;

export function complain(form, text) {
  const alert = form?.querySelector("[role=alert]");
  if (alert) Object.assign(alert, { textContent: text.replaceAll("body.", ""), hidden: false });
  else toast(text);
}

export function rememberReviewer(name) {
  document.cookie = `spanjury_reviewer=${encodeURIComponent(name)}; path=/; max-age=31536000; samesite=lax`;
}

export const deleteScore = (id) => callApi("DELETE", `feedback/${encodeURIComponent(id)}`);

// A second click takes a choice back, which a radio button does not do by itself.
on("click", ".options label", (label, event) => {
  const radio = label.control;
  if (event.target === radio || !radio.checked || radio.matches(":disabled")) return;
  event.preventDefault();
  radio.checked = false;
});

async function refresh(panel) {
  const { subjectType, subjectId } = panel.dataset;
  const query = new URLSearchParams({ project: document.body.dataset.project, subject_type: subjectType, subject_id: subjectId });
  const fresh = (await fetchPart(`/review/panel?${query}`)).querySelector(".feedback");
  if (fresh) panel.replaceWith(fresh);
}

function inPanel(type, selector, act) {
  on(type, `.feedback ${selector}`, (element, event) => {
    event.preventDefault();
    act(element, element.closest(".feedback")).catch((error) => complain(element, error.message));
  });
}

inPanel("submit", "[data-labels]", async (form, panel) => {
  const [{ label }, reviewer] = [answersIn(form), form.elements.reviewer.value];
  if (!label) throw new Error("Give a rating, or a pass or a fail.");
  await callApi("POST", "labels", { [`${panel.dataset.subjectType}_id`]: panel.dataset.subjectId, ...label, note: noteIn(form), reviewer });
  rememberReviewer(reviewer);
  await refresh(panel);
});

inPanel("submit", "[data-enqueues]", async (form, panel) => {
  const queue = form.elements.queue.value;
  const { added } = JSON.parse(await callApi("POST", `review-queues/${queue}/items`, { ids: [panel.dataset.subjectId] }));
  toast(added ? `Added to ${queue}` : `It is in ${queue} already`);
});

inPanel("click", "[data-deletes-score]", async (button, panel) => {
  if (!confirm("Delete this score?")) return;
  await deleteScore(button.dataset.deletesScore);
  await refresh(panel);
});
