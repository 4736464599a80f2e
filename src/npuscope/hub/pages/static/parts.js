// Parts of a page that are fetched again: an element's `data-part` is its address, and `data-live` keeps it fresh.

import { $, $$, element, send } from "./common.js";

const LIVE_MS = 500;

// Each part's HTML as the hub gave it, in the browser's own spelling.
const shown = new WeakMap($$("[data-part]").map((part) => [part, part.innerHTML.trim()]));
const latest = new WeakMap();

export function showLocalTimes(root) {
  for (const time of $$("time", root)) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    time.title = date.toLocaleString();
    time.textContent = date.toLocaleString([], { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  }
}

// The page changes only if the part has, and keeps its focus.
export async function refresh(part) {
  const request = send(part.dataset.part).then((response) => response.text());
  latest.set(part, request);
  const text = await request.catch((error) => (latest.get(part) === request ? Promise.reject(error) : ""));
  const html = element("template", { innerHTML: text }).innerHTML.trim();
  // An open dialog gives the focus back to its button, which must still be there. So must one that is being pressed.
  if (latest.get(part) !== request || shown.get(part) === html || $("dialog[open]") || $(":active", part)) return;
  shown.set(part, html);
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const scrolled = $$(".scroll", part).map((each) => each.scrollLeft);
  part.innerHTML = html;
  showLocalTimes(part);
  $$(".scroll", part).forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  if ($("[data-ended]", part)) delete part.dataset.live;
  part.dispatchEvent(new Event("refreshed", { bubbles: true }));
}

// Shows a run's status in `part` until the run ends.
export function follow(part, run) {
  Object.assign(part.dataset, { run, part: `/parts/runs/${encodeURIComponent(run)}`, live: "" });
  return refresh(part).catch(() => {}); // the next round tries again, or says why not
}

// Empties a part, also of a reply that is still on its way.
export function forget(part) {
  for (const key of ["run", "part", "live"]) delete part.dataset[key];
  for (const record of [shown, latest]) record.delete(part);
  part.replaceChildren();
}

async function refreshLive(part) {
  try {
    await refresh(part);
  } catch (error) {
    if (error.status >= 500 || !error.status) throw error;
    delete part.dataset.live; // its run has been deleted
    part.textContent = error.message;
  }
}

export async function keepLive() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, LIVE_MS));
    if (document.hidden || $("dialog[open]")) continue;
    const failure = (await Promise.allSettled($$("[data-live]").map(refreshLive))).find((each) => each.reason)?.reason;
    const message = failure?.status ? failure.message : "The hub is not answering. Trying again.";
    Object.assign($("#stale"), { hidden: !failure, textContent: failure ? `This page may be out of date. ${message}` : "" });
  }
}
