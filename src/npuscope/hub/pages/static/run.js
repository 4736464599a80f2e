// A run's page: the budget check, the menus, and waiting for a job's result.

import { $, $$, save, working } from "./common.js";
import { setUpForm } from "./form.js";

$("#pending")?.addEventListener("refreshed", () => $("[data-ended]") && location.reload());

if ($("#check")) setUpForm($("#check"));

for (const menu of $$(".menu")) {
  addEventListener("click", ({ target }) => menu.contains(target) || (menu.open = false));
  menu.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    $("summary", menu).focus();
  });
}

for (const link of $$("#exports a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    working(link, () => save(link.href));
  });
}
