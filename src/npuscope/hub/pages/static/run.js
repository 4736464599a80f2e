// A run's page: the budget check, the menus, and waiting for a job's result.

import { $, $$, budgets, element, onSubmit, send, working } from "./common.js";

$("#pending")?.addEventListener("refreshed", () => $("[data-ended]") && location.reload());

const check = $("#check");
if (check) {
  onSubmit(check, async (fields) => {
    $("#verdict").replaceChildren();
    if (!fields.budget && !fields.max_arena) throw new Error("Give a budget, such as 10ms.");
    $("#verdict").innerHTML = await (await send(`${check.dataset.url}?${new URLSearchParams(fields)}`)).text();
    if (check.dataset.model) budgets.set(check.dataset.model, fields.budget);
  });
  check.elements.budget.value = budgets.get(check.dataset.model);
  if (check.elements.budget.value) check.requestSubmit();
}

for (const menu of $$(".menu")) {
  addEventListener("click", ({ target }) => menu.contains(target) || (menu.open = false));
  menu.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    $("summary", menu).focus();
  });
}

// Some runs cannot give some formats, and a plain link would save the refusal as a file.
for (const link of $$("#exports a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    working(link, async () => {
      const response = await send(link.href);
      const [, download] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
      const href = URL.createObjectURL(await response.blob());
      element("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    });
  });
}
