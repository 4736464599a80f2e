// A run's page: the budget check, the menus, and waiting for a job's result.

import { $, $$, element, send, working } from "./common.js";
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

// Some runs cannot give some formats, and a plain link would save the refusal as a file.
for (const link of $$("#exports a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    working(link, async () => {
      const response = await send(link.href);
      const [, plain, encoded] = response.headers.get("Content-Disposition").match(/filename="(.*)"(?:.*''(.*))?/);
      const download = encoded ? decodeURIComponent(encoded) : plain;
      const href = URL.createObjectURL(await response.blob());
      element("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    });
  });
}
