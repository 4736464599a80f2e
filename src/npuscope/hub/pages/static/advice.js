// The Advice page.

import { setUpChipFields } from "./chips.js";
import { $, api, budgets, working } from "./common.js";
import { setUpForm } from "./form.js";

$("#answer").addEventListener("click", ({ target: button }) => {
  if (button.id !== "trim") return;
  working(button, async () => {
    const trimmed = await api("POST", button.dataset.path, JSON.parse(button.dataset.request));
    const next = new URL(button.dataset.next, location);
    next.searchParams.set("model", trimmed.id);
    next.searchParams.delete("shapes"); // the copy has them already
    budgets.set(trimmed.name, next.searchParams.get("budget") ?? "");
    location.assign(next);
  });
});
setUpChipFields($("#ask"));
setUpForm($("#ask"));
