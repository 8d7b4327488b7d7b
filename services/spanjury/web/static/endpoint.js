// Sends an endpoint one message, and shows its reply.
import { attempt } from "./forms.js";
import { callApi, duration, on } from "./page.js";

on("submit", "#trial", (form, event) => {
  event.preventDefault();
  const shown = form.querySelector("[role=status]");
  shown.hidden = true;
  attempt(form, event.submitter, async () => {
    const tried = JSON.parse(await callApi("POST", `endpoints/${form.dataset.endpoint}/try`, { message: form.elements.message.value }));
    if (!tried.ok) throw new Error(tried.error);
    shown.querySelector(".bubble").textContent = tried.reply;
    const textContent = `It answered in ${duration(tried.latency_ms)}. Open the trace to see whether its spans have joined.`;
    Object.assign(shown.querySelector("a"), { textContent, href: form.dataset.trace.replace("/ID", `/${tried.trace_id}`) });
    shown.hidden = false;
  });
});
