// The MCU analysis page: one file, which can be removed again before it is sent, and perhaps its model.

import { $, Refusal } from "./common.js";
import { setUpForm } from "./form.js";
import { addLine, onFiles, upload } from "./uploads.js";

const form = $("#analyse");
let file;

function choose(next) {
  file = next;
  [$("#drop").hidden, $("#chosen").hidden] = [Boolean(file), !file];
  $("#chosen strong").textContent = file?.name ?? "";
  form.dispatchEvent(new Event("input"));
  (file ? $("#target") : $("#drop [data-browse]")).focus();
}

function takeOthers([first, ...rest]) {
  if (first) choose(first);
  for (const { name } of rest) addLine("bad", `${name} was left out, since a run is made of one file. Analyse it afterwards.`);
}

function post(fields) {
  if (!file) throw new Refusal("Choose a file first.");
  return upload("/imports", $("#drop"), [file], fields);
}

const { takeFiles } = setUpForm(form, { post, takeOthers });
onFiles($("#drop"), takeFiles);
$("#remove").addEventListener("click", () => choose(undefined));
