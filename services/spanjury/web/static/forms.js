// Two kinds of form: `data-address` puts its fields in the address, and `data-api` sends them to the API.
import { addressWith, callApi, on, toast } from "./page.js";

const READERS = {
  string: (field) => field.value.trim() || null,
  number: (field) => (field.value === "" ? null : field.valueAsNumber),
  boolean: (field) => field.checked,
  choice: (field) => JSON.parse(field.value),
  choices: (field) => [...field.querySelectorAll(":checked")].map((box) => box.value),
  array: (field) => field.value.split("\n").map((line) => line.trim()).filter(Boolean),
};

on("change", "form[data-address=''] select", (select) => {
  sessionStorage.focused = select.name;
  select.form.requestSubmit();
});

document.querySelector(`form[data-address] select[name="${sessionStorage.focused}"]`)?.focus();
delete sessionStorage.focused;

on("submit", "form[data-address]", (form, event) => {
  event.preventDefault();
  for (const typed of form.querySelectorAll("input:not([type=checkbox])")) typed.value = typed.value.trim();
  const data = new FormData(form);
  const names = [...form.elements].map((field) => field.name).filter(Boolean);
  const dropped = ["cursor", "trace", "span", ...(form.dataset.replaces?.split(" ") ?? [])];
  location.assign(addressWith(Object.fromEntries([...dropped, ...names].map((name) => [name, data.getAll(name).join(",")]))));
});

on("submit", "form[data-api]", async (form, event) => {
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const field of form.querySelectorAll("[data-kind]")) body[field.name] = READERS[field.dataset.kind](field);
  event.submitter.disabled = true;
  try {
    const [method, path] = form.dataset.api.split(" ");
    const answer = await callApi(method, path, method === "DELETE" ? undefined : body);
    finish(form, answer && JSON.parse(answer));
  } catch (error) {
    const alert = form.querySelector("[role=alert]");
    const text = error.message.replaceAll("body.", "");
    if (alert) Object.assign(alert, { textContent: text, hidden: false });
    else toast(text);
    event.submitter.disabled = false;
  }
});

function finish(form, answer) {
  const then = form.dataset.then;
  if (!then) return location.reload();
  if (then !== "#") return location.assign(then.replace("{id}", answer?.id));
  for (const place of document.querySelectorAll("[data-answer]")) {
    const value = place.dataset.answer.split(".").reduce((holder, name) => holder[name], answer);
    place[place.matches("input") ? "value" : "textContent"] = value;
  }
  document.querySelector("[data-answered]")?.removeAttribute("hidden");
}
