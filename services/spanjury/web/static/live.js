// A live page's own address, as an event stream, sends its content each time that changes.
import { addressWith, fetchPart, parse } from "./page.js";

const button = document.querySelector("button.live");
let stream;

function connect() {
  stream?.close();
  button.textContent = button.ariaPressed === "true" ? "Live" : "Paused";
  // A browser has only six connections to a host, so hidden tabs give theirs up.
  if (document.hidden || button.ariaPressed !== "true") return;
  const own = (stream = new EventSource(addressWith({ trace: null, span: null })));
  own.onopen = () => (button.textContent = "Live");
  own.onmessage = (event) => patchChildren(document.getElementById("live"), parse(event.data));
  own.onerror = () => {
    button.textContent = "Reconnecting";
    if (own.readyState === EventSource.CLOSED) setTimeout(() => own === stream && connect(), 5000);
  };
}

// Nodes stay where they can, and with them focus, selection and ticks. Those with an id are matched by it.
function patchChildren(parent, wanted) {
  const byId = new Map([...parent.children].filter((each) => each.id).map((each) => [each.id, each]));
  const ids = new Set([...wanted.children].map((each) => each.id));
  for (const [id, element] of byId) if (!ids.has(id)) element.remove();
  let next = parent.firstChild;
  for (const node of [...wanted.childNodes]) {
    if (node.nodeType === Node.TEXT_NODE && !node.data.trim() && parent.matches("tbody")) continue;
    while (next?.nodeType === Node.TEXT_NODE && parent.matches("tbody")) next = next.nextSibling;
    const old = node.id ? byId.get(node.id) : next?.id ? null : next;
    if (old?.nodeName !== node.nodeName) {
      parent.insertBefore(node, next);
      if (node.nodeName === "TR") node.animate({ backgroundColor: ["var(--accent-wash)", "transparent"] }, 1500);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old, next);
    patch(old, node);
  }
  while (next) next = [next.nextSibling, next.remove()][0];
}

function patch(old, node) {
  if (old.isEqualNode(node) || old.hasAttribute?.("data-kept")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = node.data);
  for (const { name } of [...old.attributes]) if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // A custom element draws its own inside.
  if (!old.nodeName.includes("-")) patchChildren(old, node);
}

if (button) {
  button.addEventListener("click", () => {
    button.ariaPressed = button.ariaPressed !== "true";
    connect();
  });
  document.addEventListener("visibilitychange", connect);
  connect();
}

// Stands in a trace that has not ended, and loads the trace again when it has changed.
class WhileRunning extends HTMLElement {
  connectedCallback() {
    this.timer = setInterval(() => document.hidden || this.look().catch(console.warn), 1500);
  }

  disconnectedCallback() {
    clearInterval(this.timer);
  }

  async look() {
    const address = new URL(this.dataset.source, location);
    address.searchParams.set("span", new URLSearchParams(location.search).get("span") ?? "");
    const trace = (await fetchPart(address)).querySelector("article");
    if (trace && trace.querySelector("while-running")?.dataset.spans !== this.dataset.spans) this.closest("article").replaceWith(trace);
  }
}

customElements.define("while-running", WhileRunning);
