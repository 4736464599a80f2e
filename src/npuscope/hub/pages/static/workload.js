// The Workloads page: a row for each model, or a workload file in their place.

import { $, $$, Refusal, showProblem } from "./common.js";
import { setUpForm } from "./form.js";
import { onFiles } from "./uploads.js";

const form = $("#ask");
const text = $("#text");
const rows = () => $$("[data-group]", form);
const changed = (control = form) => control.dispatchEvent(new Event("input", { bubbles: true }));

function showMode() {
  for (const part of $$("[data-in-file]", form)) {
    part.hidden = Boolean(text.value.trim());
    for (const control of $$("[name]", part)) control.disabled = part.hidden;
  }
}

function number() {
  rows().forEach((row, index, all) => {
    for (const { dataset, previousElementSibling: label } of $$("[name]", row)) {
      Object.assign(dataset, { path: `models.${index}.${dataset.key}`, label: `${label.textContent} of model ${index + 1}` });
    }
    Object.assign($("[data-remove]", row), { disabled: all.length === 1, ariaLabel: `Remove model ${index + 1}` });
  });
}

function addRow() {
  const row = $("#row").content.firstElementChild.cloneNode(true);
  $("[data-remove]", row).addEventListener("click", () => {
    row.remove();
    number();
    changed();
    $("#add-model").focus();
  });
  $("#rows").append(row);
  number();
  showMode();
  return row;
}

function gather(request, models) {
  const { power_chip: chip, ...rest } = request;
  if (request.text) return rest;
  const draws = {};
  for (const { name, dataset } of $$("[data-state]", form)) {
    if (rest[name]) draws[dataset.state] = rest[name];
    delete rest[name];
    dataset.path = `power.${chip}.${dataset.state}`;
  }
  const hasPower = Object.keys(draws).length > 0;
  if (hasPower && !chip) throw new Refusal("Choose the chip that your power figures are for.");
  return { ...rest, models, ...(hasPower && { power: { [chip]: draws } }) };
}

$("#add-model").addEventListener("click", () => {
  $("select", addRow()).focus();
  changed();
});
text.addEventListener("input", showMode);
onFiles($("#file"), ([file, ...others]) => {
  if (others.length) return showProblem("Give the workload file alone. Its models go under Models.");
  if (file.size > text.maxLength) return showProblem(`${file.name} is too large for a workload file.`);
  const reader = new FileReader(); // unlike file.text(), it follows a byte order mark, as PowerShell writes one
  reader.onload = () => {
    text.value = reader.result;
    changed(text);
  };
  reader.readAsText(file);
});
setUpForm(form, { addGroup: addRow, gather });
