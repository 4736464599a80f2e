// The Which chip page.

import { $, $$ } from "./common.js";
import { setUpForm } from "./form.js";

$("#ask").addEventListener("answered", () => {
  if (!$("#closer")) return;
  $("#answer .report-answer").after($("#closer"));
  const point = () => $$("#closer a").forEach((link) => (link.search = $("#chip").value));
  $("#chip").addEventListener("change", point);
  point();
});
setUpForm($("#ask"));
