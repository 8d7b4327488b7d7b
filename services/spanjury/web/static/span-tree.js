// A trace's spans as a tree and a waterfall. Only the rows in view exist, so its size does not matter.
import { selectTab } from "./controls.js";
import { addressWith, duration, fetchPart, on, toast } from "./page.js";

const ROW_PX = 28;
const SPARE_ROWS = 20;
const DEEPEST_INDENT = 12;

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

class SpanTree extends HTMLElement {
  folded = new Set();

  connectedCallback() {
    const columns = JSON.parse(this.querySelector("script").textContent);
    this.spans = columns.span_id.map((_, place) => {
      const span = { place, hasChildren: columns.depth[place + 1] > columns.depth[place] };
      for (const name in columns) span[name] = columns[name][place];
      return span;
    });
    this.length = this.spans.reduce((most, span) => Math.max(most, span.start_ms + span.duration_ms), 0) || 1;
    [this.list, this.details] = [this.querySelector(".spans"), this.querySelector(".span")];
    this.selected = this.spans.find((span) => span.span_id === this.dataset.selected);
    this.list.addEventListener("scroll", () => this.draw());
    this.list.addEventListener("click", (event) => this.clicked(event));
    this.list.addEventListener("keydown", (event) => this.pressed(event));
    new ResizeObserver(() => this.draw()).observe(this.list);
    this.makeResizable(this.querySelector(".divider"));
    this.refold();
    this.reveal(true);
    this.showOwnTime();
  }

  refold() {
    let below = Infinity;
    this.shown = this.spans.filter((span) => {
      if (span.depth > below) return false;
      below = this.folded.has(span) ? span.depth : Infinity;
      return true;
    });
    this.list.firstElementChild.style.height = `${this.shown.length * ROW_PX}px`;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / ROW_PX) - SPARE_ROWS);
    const inView = this.shown.slice(first, first + Math.ceil(this.list.clientHeight / ROW_PX) + 2 * SPARE_ROWS);
    this.list.firstElementChild.replaceChildren(...inView.map((span, number) => this.row(span, first + number)));
    this.list.setAttribute("aria-activedescendant", `span-${this.selected?.span_id}`);
  }

  row(span, line) {
    const row = element("div", `span-row${span.failed ? " failed" : ""}${span.blamed ? " blamed" : ""}`);
    Object.assign(row, { id: `span-${span.span_id}`, role: "treeitem", ariaLevel: span.depth + 1, ariaSelected: span === this.selected });
    if (span.hasChildren) row.ariaExpanded = !this.folded.has(span);
    Object.assign(row.dataset, { place: span.place, kind: span.kind });
    row.style.top = `${line * ROW_PX}px`;
    const [label, track, bar] = [element("div", "label"), element("div", "track"), element("div", "bar")];
    label.style.paddingLeft = `${Math.min(span.depth, DEEPEST_INDENT) * 14}px`;
    label.title = `${span.name}\n${span.kind.toLowerCase()}${span.tokens === null ? "" : `, ${span.tokens.toLocaleString()} tokens`}`;
    label.append(element("span", "fold"), element("span", "dot"), element("span", "one-line", span.name || "(no name)"));
    if (span.blamed) label.append(element("span", "badge fail", "Failed here"));
    Object.assign(bar.style, { left: `${(100 * span.start_ms) / this.length}%`, width: `${(100 * span.duration_ms) / this.length}%` });
    track.append(bar);
    row.append(label, element("div", "took", duration(span.duration_ms)), track);
    return row;
  }

  clicked(event) {
    const span = this.spans[event.target.closest(".span-row")?.dataset.place];
    if (span?.hasChildren && event.target.matches(".fold")) this.fold(span, !this.folded.has(span));
    else if (span) this.select(span);
  }

  pressed(event) {
    const [span, line] = [this.selected, this.shown.indexOf(this.selected)];
    const isOpen = span.hasChildren && !this.folded.has(span);
    const act = {
      ArrowDown: () => this.select(this.shown[line + 1]),
      ArrowUp: () => this.select(this.shown[line - 1]),
      Home: () => this.select(this.shown[0]),
      End: () => this.select(this.shown.at(-1)),
      ArrowRight: () => this.fold(span, false),
      ArrowLeft: () => (isOpen ? this.fold(span, true) : this.select(this.shown.findLast((each) => each.place < span.place && each.depth < span.depth))),
    }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  }

  fold(span, isFolded) {
    this.folded[isFolded ? "add" : "delete"](span);
    this.refold();
  }

  reveal(centred) {
    if (!this.shown.includes(this.selected)) {
      this.folded.clear();
      this.refold();
    }
    const [top, height] = [this.shown.indexOf(this.selected) * ROW_PX, this.list.clientHeight];
    this.list.scrollTop = centred ? top - height / 2 : Math.min(top, Math.max(this.list.scrollTop, top + 2 * ROW_PX - height));
    this.draw();
  }

  async select(span) {
    if (!span) return;
    this.selected = span;
    this.reveal(false);
    history.replaceState(history.state, "", addressWith({ span: span.span_id }));
    this.loading?.abort();
    this.loading = new AbortController();
    const tab = [...this.details.querySelectorAll("[role=tab]")].findIndex((each) => each.ariaSelected === "true");
    try {
      this.details.replaceChildren(await fetchPart(this.dataset.source.replace("/spans/SPAN", `/spans/${span.span_id}`), this.loading.signal));
    } catch (error) {
      if (error.name !== "AbortError") toast("Spanjury cannot be reached.");
      return;
    }
    this.showOwnTime();
    const sameTab = this.details.querySelectorAll("[role=tab]")[tab];
    if (sameTab) selectTab(sameTab);
  }

  showOwnTime() {
    this.details.querySelector("[data-own-time]")?.replaceChildren(duration(this.selected.own_ms));
  }

  makeResizable(divider) {
    const resize = (px) => this.style.setProperty("--tree", `${Math.min(Math.max(px, 220), this.clientWidth - 280)}px`);
    divider.addEventListener("pointerdown", (event) => divider.setPointerCapture(event.pointerId));
    divider.addEventListener("pointermove", (event) => {
      if (divider.hasPointerCapture(event.pointerId)) resize(event.clientX - this.getBoundingClientRect().left);
    });
    divider.addEventListener("keydown", (event) => {
      const by = { ArrowLeft: -40, ArrowRight: 40 }[event.key];
      if (by) resize(this.list.offsetWidth + by);
    });
  }
}

customElements.define("span-tree", SpanTree);

on("click", "[data-shows-span]", (button) => {
  const panels = button.closest(".panels");
  const tree = panels.querySelector("span-tree");
  selectTab(panels.querySelector("[role=tab]"));
  tree.select(tree.spans.find((span) => span.span_id === button.dataset.showsSpan));
});
