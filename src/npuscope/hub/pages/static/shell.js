// What every page does: the theme, live parts, the guard against double clicks, and the buttons of runs and models.

import { $, $$, api, ask, historyLink, toast, working } from "./common.js";
import { keepLive, refresh, showLocalTimes } from "./parts.js";

const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PIXELS = 8;

keepLive();
showLocalTimes(document);

$("#theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
});

// Chromium keeps even a no-store page alive for Back, and its token may have been revoked since.
if ($('form[action="/sign-out"]')) {
  addEventListener("pagehide", ({ persisted }) => persisted && document.body.replaceChildren());
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

// A file that misses its zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

// The second half of a double click would repeat the first, or hit whatever has moved under the pointer since.
// The system counts a mouse's clicks, also across pages. A tap or a key is known by its time and place.
// It listens on the document, so that a click which a tool has stopped at the window is no first half.
let previous = null;
document.addEventListener(
  "click",
  (event) => {
    const { target, detail, clientX: x, clientY: y, timeStamp: time } = event;
    const control = target.closest(".report") ? null : target.closest("button, a");
    const isSoon = previous && time - previous.time < DOUBLE_CLICK_MS;
    const isSame = isSoon && (detail ? Math.hypot(x - previous.x, y - previous.y) < DOUBLE_CLICK_PIXELS : (control?.id || control) === previous.control);
    if (isSame || (control && detail > 1)) {
      event.preventDefault();
      event.stopPropagation();
      if (!detail) previous.time = time; // the key is held down
    } else {
      previous = control && !("repeats" in control.dataset) ? { x, y, time, control: control.id || control } : null;
    }
  },
  true,
);
for (const type of ["input", "drop", "close"]) addEventListener(type, ({ target }) => target.returnValue !== "yes" && (previous = null), true);

const onItsPage = (path) => location.pathname === path;

async function showChange(message) {
  toast(message);
  await Promise.all($$("[data-part]").map(refresh));
}

const runActions = {
  async cancel({ run, title }) {
    await api("POST", `/runs/${run}/cancel`);
    await showChange(`Cancelled ${title}.`);
  },
  async rerun({ run, title }) {
    const again = await api("POST", `/runs/${run}/rerun`);
    if (onItsPage(`/runs/${run}`)) location.assign(`/runs/${again.id}`);
    else await showChange([`Queued ${title} again. `, historyLink()]);
  },
  async rename({ run, name }) {
    const answer = await ask({ title: "Rename this run", value: name, yes: "Rename" });
    if (answer === null) return;
    await api("PATCH", `/runs/${run}`, { name: answer });
    if (onItsPage(`/runs/${run}`)) location.reload();
    else await showChange("Renamed.");
  },
  async delete({ run, title }) {
    if ((await ask({ title: `Delete ${title}?`, text: "Its result and raw log go for good.", yes: "Delete" })) === null) return;
    await api("DELETE", `/runs/${run}`);
    if (onItsPage(`/runs/${run}`)) location.assign("/history");
    else await showChange(`Deleted ${title}.`);
  },
};

async function deleteModel({ deleteModel: id, title }) {
  if ((await ask({ title: `Delete ${title}?`, text: "Its runs stay in the history.", yes: "Delete" })) === null) return;
  await api("DELETE", `/models/${id}`);
  if (onItsPage(`/models/${id}`)) location.assign("/models");
  else await showChange(`Deleted ${title}.`);
}

async function deleteData({ deleteData: id, title }) {
  if ((await ask({ title: `Delete ${title}?`, text: "The models that were made with it stay.", yes: "Delete" })) === null) return;
  await api("DELETE", `/sample-data/${id}`);
  await showChange(`Deleted ${title}.`);
}

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.action) working(button, () => runActions[button.dataset.action](button.parentElement.dataset));
  if (button?.dataset.deleteModel) working(button, () => deleteModel(button.dataset));
  if (button?.dataset.deleteData) working(button, () => deleteData(button.dataset));
});
