// The Which chip page. Its address holds the question, so that it can be shared.

import { $, element, onSubmit, send } from "./common.js";

const form = $("#fit");
const answer = $("#answer");

onSubmit(form, async (fields) => {
  const query = new URLSearchParams(fields);
  const note = "Estimating every chip. The first time takes longest, since Vela compiles the model.";
  answer.replaceChildren(element("div", { className: "card empty" }, element("p", { ariaBusy: "true" }, note)));
  let html = "";
  try {
    html = await (await send(`/parts/fit?${query}`)).text();
  } finally {
    answer.innerHTML = html;
  }
  history.replaceState(null, "", `/fit?${query}`);
  await window.npuscope.render(answer);
});

if ("asked" in form.dataset) form.requestSubmit();
