// The Which chip page.

import { $, $$ } from "./common.js";
import { setUpForm } from "./form.js";

$("#ask").addEventListener("answered", () => {
  if (!$("#closer")) return;
  if ($("#optimize-smallest")) $$("#answer .report-answer").at(-1).append(" ", $("#optimize-smallest"));
  $("#answer .report-answer").after($("#closer"));
  function point() {
    const { optimize } = $("#chip").selectedOptions[0].dataset;
    for (const link of $$("#closer a")) link.search = $("#chip").value;
    Object.assign($("#optimize-chip"), { hidden: !optimize, search: optimize ?? "" });
  }
  $("#chip").addEventListener("change", point);
  point();
});
setUpForm($("#ask"));
