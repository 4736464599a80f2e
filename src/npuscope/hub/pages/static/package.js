// The Package page.

import { setUpChipFields } from "./chips.js";
import { $, posting, save, working } from "./common.js";
import { setUpForm } from "./form.js";

const form = $("#ask");

$("#answer").addEventListener("click", (event) => {
  const button = event.target.closest("#download");
  if (button) working(button, () => save("/api/v1/package", posting(JSON.parse(button.dataset.request))));
});
setUpChipFields(form);
const useEveryCore = () => (form.elements.threads.value = form.elements.threads.max);
form.elements.target.addEventListener("input", useEveryCore);
useEveryCore();
setUpForm(form);
