// The Which chip and Advice pages. The address holds the question, so that it can be shared.

import { setUpChipFields } from "./chips.js";
import { $, $$, api, budgets, element, onSubmit, query, send, shapesOf, working } from "./common.js";

const form = $("#ask");
const answer = $("#answer");
const modelName = () => $("#model").selectedOptions[0].dataset.name;

// Shows each step as the hub reports it, and gives the answer's HTML.
async function ask(question) {
  const [step, clock] = [element("p", { ariaBusy: "true" }, "Starting"), element("p", { className: "note", ariaHidden: "true" })];
  answer.replaceChildren(element("div", { className: "card empty" }, step, clock));
  const started = Date.now();
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(question) };
  const reader = (await send(`/parts${location.pathname}`, request)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined) throw new Error("The hub stopped answering. Check that it is running, then try again.");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.detail) throw new Error(line.detail);
      if (line.html) return line.html;
      if (step.textContent !== line.step) step.textContent = line.step;
      clock.textContent = `${Math.round((Date.now() - started) / 1000)} s so far`;
    }
  }
}

function offerCloserLook() {
  $(".report-answer", answer)?.after($("#closer"));
  const point = () => $$("#closer a").forEach((link) => (link.search = $("#chip").value));
  $("#chip").addEventListener("change", point);
  point();
}

function offerTrimming(button, { model, shapes, budget }) {
  const request = { operators: button.dataset.operators.split(",").map(Number), input_shapes: shapesOf(shapes) };
  button.addEventListener("click", () =>
    working(button, async () => {
      const trimmed = await api("POST", `/models/${encodeURIComponent(model)}/trim`, request);
      const next = new URL(button.dataset.next, location);
      next.searchParams.set("model", trimmed.id);
      next.searchParams.delete("shapes"); // the copy has them already
      budgets.set(trimmed.name, budget);
      location.assign(next);
    }),
  );
}

onSubmit(form, async (fields) => {
  const { model, shapes, threads, ...rest } = fields;
  const name = modelName();
  let html = "";
  try {
    html = await ask({ ...rest, model_id: model, input_shapes: shapesOf(shapes), threads: threads && Number(threads) });
  } finally {
    answer.innerHTML = html;
  }
  budgets.set(name, fields.budget);
  history.replaceState(null, "", `?${new URLSearchParams(fields)}`);
  if ($("#closer")) offerCloserLook();
  if ($("#trim")) offerTrimming($("#trim"), fields);
  await window.npuscope?.render(answer);
});

if (form.elements.target) setUpChipFields(form, query);
if (!("budget" in query)) $("#budget").value = budgets.get(modelName());
if ($("#model").value && ("budget" in query || "target" in query)) form.requestSubmit();
