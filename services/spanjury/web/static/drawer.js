// Opens a link's page beside the list. An open trace is part of the address, so that it can be shared.
import { addressWith, fetchPart, on, toast } from "./page.js";

const drawer = document.getElementById("drawer");
let loading;

async function open(address, isNarrow) {
  loading?.abort();
  loading = new AbortController();
  const inside = drawer.querySelector(".inside");
  drawer.classList.toggle("narrow", isNarrow);
  drawer.querySelector("[data-whole-page]").href = address;
  if (!drawer.open) drawer.showModal();
  try {
    inside.replaceChildren(await fetchPart(address, loading.signal));
    inside.querySelector("[role=tree]")?.focus();
  } catch (error) {
    if (error.name !== "AbortError") toast("Spanjury cannot be reached.");
  }
}

function followAddress() {
  const { trace, span, ...others } = Object.fromEntries(addressWith({}).searchParams);
  if (!trace) return drawer.close();
  const kept = Object.entries({ ...others, span }).filter(([name, value]) => value && /^(project|env|range|since|until|span)$/.test(name));
  open(`/traces/${encodeURIComponent(trace)}?${new URLSearchParams(kept)}`, false);
}

on("click", "a[data-drawer]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!drawer.open) link.focus({ preventScroll: true });
  if (link.dataset.trace) {
    const address = addressWith({ trace: link.dataset.trace, span: new URL(link.href).searchParams.get("span") });
    if (drawer.open) history.replaceState(history.state, "", address);
    else history.pushState("drawer", "", address);
  }
  open(link.href, link.dataset.drawer === "narrow");
});

on("click", "[data-whole-page]", (link) => {
  const [address, span] = [new URL(link.href), new URLSearchParams(location.search).get("span")];
  if (span) address.searchParams.set("span", span);
  link.href = address;
});

if (drawer) {
  drawer.addEventListener("close", () => {
    loading?.abort();
    drawer.querySelector(".inside").replaceChildren();
    if (history.state === "drawer") history.back();
    else if (new URLSearchParams(location.search).has("trace")) history.replaceState(null, "", addressWith({ trace: null, span: null }));
  });
  addEventListener("popstate", followAddress);
  followAddress();
}
