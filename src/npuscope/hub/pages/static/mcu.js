// The MCU analysis page: one file, which can be removed again before it is sent.

import { $, confirmInstead, onFiles, onSubmit, upload } from "./common.js";

const form = $("#analyse");
let file;

function choose(next) {
  file = next;
  [$("#drop").hidden, $("#chosen").hidden] = [Boolean(file), !file];
  $("#chosen strong").textContent = file?.name ?? "";
  $("[data-problem]").hidden = true;
  (file ? $("#target") : $("#drop [data-browse]")).focus();
}

onFiles($("#drop"), ([first]) => choose(first));
$("#remove").addEventListener("click", () => choose(undefined));

onSubmit(form, async ({ model, ...fields }) => {
  if (!file) throw new Error("Choose a file first.");
  if (!model) fields.name ||= file.name.slice(0, 200); // or the history could show only its id
  await confirmInstead(form, await upload("/imports", $("#drop"), file, { model_id: model, ...fields }));
});
