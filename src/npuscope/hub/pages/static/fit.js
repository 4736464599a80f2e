// The Which chip page.

import { $, $$ } from "./common.js";
import { setUpForm } from "./form.js";

$("#ask").addEventListener("answered", () => {
  if (!$("#closer")) return;
  const lastAnswer = $$("#answer .report-answer").at(-1);
  if ($("#optimize-smallest")) lastAnswer.append(" ", $("#optimize-smallest"));
  lastAnswer.after($("#closer"));
  function point() {
    const { optimize } = $("#chip").selectedOptions[0].dataset;
    for (const link of $$("#closer a")) link.search = $("#chip").value;
    Object.assign($("#optimize-chip"), { hidden: !optimize, search: optimize ?? "" });
  }
  $("#chip").addEventListener("change", point);
  point();
});
setUpForm($("#ask"));
