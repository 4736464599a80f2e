// What every page does: the theme, live parts, the model field, and the buttons of runs and models.

import { $, $$, api, ask, historyLink, onFiles, refresh, showLocalTimes, toast, upload, working } from "./common.js";

const LIVE_MS = 500;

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

async function refreshLive(part) {
  try {
    await refresh(part);
  } catch (error) {
    if (error.status >= 500 || !error.status) throw error;
    delete part.dataset.live; // its run has been deleted
    part.textContent = error.message;
  }
}

(async function keepLive() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, LIVE_MS));
    if (document.hidden || $("dialog[open]")) continue;
    const outcomes = await Promise.allSettled($$("[data-live]").map(refreshLive));
    $("#unreachable").hidden = outcomes.every((outcome) => outcome.status === "fulfilled");
  }
})();

for (const field of $$("[data-model-field]")) {
  onFiles(field, ([file]) =>
    working($("[data-browse]", field), async () => {
      const model = await upload("/models", field, file);
      const select = $("select", field);
      const option = new Option(model.name, model.id);
      option.dataset.name = model.name;
      if (![...select.options].some(({ value }) => value === model.id)) select.prepend(option);
      select.value = model.id;
      select.dispatchEvent(new Event("change", { bubbles: true }));
      toast(`Uploaded ${model.name}.`);
    }),
  );
}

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
    await api("PATCH", `/runs/${run}`, { name: answer.trim() });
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

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.action) working(button, () => runActions[button.dataset.action](button.parentElement.dataset));
  if (button?.dataset.deleteModel) working(button, () => deleteModel(button.dataset));
});
