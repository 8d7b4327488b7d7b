// Working through a queue by keyboard. The next item is fetched while this one is read.
import { answerOf, answersIn, complain, deleteScore, noteIn, rememberReviewer } from "./feedback.js";
import { isGoing } from "./keys.js";
import { addressWith, callApi, fetchPart, on } from "./page.js";

const SCROLL_PX = 160;

function unlessGone(error) {
  if (error.status !== 404) throw error;
}

class ReviewDesk extends HTMLElement {
  connectedCallback() {
    this.form = this.querySelector("form");
    this.lines = [...this.querySelectorAll("[data-answers]")];
    this.reading = this.querySelector(".reading");
    if (new URLSearchParams(location.search).has("reviewer")) rememberReviewer(this.dataset.reviewer);
    history.replaceState(history.state, "", this.address(null));
    if (!this.form) return;
    this.pick(0);
    // If this fails, it is asked for again when it is needed.
    this.next = this.fetch("next").catch(() => null);
  }

  address(step) {
    return addressWith({ item: this.dataset.item, step });
  }

  async fetch(step) {
    const address = this.address(step);
    address.searchParams.set("reviewer", this.dataset.reviewer);
    const desk = (await fetchPart(address)).querySelector("review-desk");
    if (!desk) throw new Error("The next item could not be loaded. Reload the page.");
    return desk;
  }

  // A line that is typed into takes the keyboard, and any other gives it back.
  pick(place, focus = true) {
    this.place = Math.max(0, Math.min(place, this.lines.length - 1));
    this.lines.forEach((line, each) => line.classList.toggle("current", each === this.place));
    const line = this.lines[this.place];
    line.scrollIntoView({ block: "nearest" });
    if (focus) (line.querySelector("input:not([type=radio])") ?? this.reading).focus();
  }

  // The key answers the current line if it can, and else the next line that it can.
  answer(key) {
    const onwards = [...this.lines.slice(this.place), ...(/\d/.test(key) ? [] : this.lines)];
    const offers = (line) => line.querySelector(`[data-key="${key}"]:enabled`);
    const line = /\d/.test(key) ? onwards.slice(0, 1).find(offers) : onwards.find(offers);
    if (!line) return;
    offers(line).checked = true;
    if (line === this.lines[this.place]) this.pick(this.place + 1);
  }

  clear() {
    if (answerOf(this.lines[this.place]) === null) this.pick(this.place - 1);
    for (const radio of this.lines[this.place].querySelectorAll(":checked")) radio.checked = false;
  }

  reveal() {
    const others = this.querySelector(".others");
    if (others.toggleAttribute("open")) others.scrollIntoView({ block: "nearest" });
  }

  openTrace() {
    const top = this.reading.getBoundingClientRect().top;
    const turn = [...this.querySelectorAll(".turn")].find((each) => each.getBoundingClientRect().bottom > top + 60);
    turn?.querySelector("[data-opens-trace]").click();
  }

  async save() {
    const [{ label, scores }, note] = [answersIn(this.form), noteIn(this.form)];
    if (!label && !scores) throw new Error("Rate it first, or skip it.");
    await this.send({ state: "done", label: label && { ...label, note }, scores, comment: label ? null : note });
    for (const part of this.querySelectorAll("[data-stored]")) {
      const isCleared = part.dataset.answers ? answerOf(part) === null : !label;
      if (isCleared) await deleteScore(part.dataset.stored).catch(unlessGone);
    }
    return (await this.next) ?? this.fetch("next");
  }

  async skip() {
    // An item that has left the queue meanwhile must not hold the reviewer up.
    if (this.dataset.state === "open") await this.send({ state: "skipped" }).catch(unlessGone);
    return (await this.next) ?? this.fetch("next");
  }

  back() {
    return this.fetch("back");
  }

  send(review) {
    const { queue, item, reviewer } = this.dataset;
    return callApi("PATCH", `review-queues/${queue}/items/${encodeURIComponent(item)}`, { ...review, reviewer });
  }

  async move(how) {
    if (this.ariaBusy || (!this.form && how !== "back")) return;
    this.ariaBusy = true;
    try {
      this.replaceWith(await this[how]());
    } catch (error) {
      complain(this.form, error.message);
      this.ariaBusy = null;
    }
  }
}

customElements.define("review-desk", ReviewDesk);

const WHILE_TYPING = {
  Enter: (desk) => desk.move("save"),
  Escape: (desk) => desk.reading.focus(),
  ArrowDown: (desk) => desk.pick(desk.place + 1),
  ArrowUp: (desk) => desk.pick(desk.place - 1),
};

const KEYS = {
  ...WHILE_TYPING,
  ...Object.fromEntries([..."0123456789pf"].map((key) => [key, (desk) => desk.answer(key)])),
  Backspace: (desk) => desk.clear(),
  n: (desk) => desk.form.elements.note.focus(),
  s: (desk) => desk.move("skip"),
  b: (desk) => desk.move("back"),
  t: (desk) => desk.openTrace(),
  r: (desk) => desk.reveal(),
  j: (desk) => desk.reading.scrollBy(0, SCROLL_PX),
  k: (desk) => desk.reading.scrollBy(0, -SCROLL_PX),
};

function actionFor(desk, { key, target, ctrlKey, metaKey, altKey }) {
  if (!desk.form) return key === "b" && !target.matches("input") && KEYS.b;
  if (ctrlKey || metaKey || altKey) return key === "Enter" && KEYS.Enter;
  if (target.matches("textarea")) return key === "Escape" && KEYS.Escape;
  if (target.matches("input:not([type=radio])")) return desk.contains(target) && WHILE_TYPING[key];
  return !(key === "Enter" && target.matches("a, button, summary")) && KEYS[key];
}

// It captures, so that it comes before the keys that all pages have.
document.addEventListener(
  "keydown",
  (event) => {
    const desk = document.querySelector("main review-desk");
    const action = desk && !isGoing() && !event.isComposing && !document.querySelector("dialog[open]") && actionFor(desk, event);
    if (!action) return;
    event.preventDefault();
    // A key that is held down must not run through the queue.
    if (!event.repeat || /^(j|k|Arrow.*)$/.test(event.key)) action(desk);
  },
  true,
);

on("click", "review-desk [data-does]", (button) => button.closest("review-desk").move(button.dataset.does));
on("submit", "review-desk form", (_, event) => event.preventDefault());
on("focusin", "review-desk [data-answers]", (line) => {
  const desk = line.closest("review-desk");
  desk.pick(desk.lines.indexOf(line), false);
});
