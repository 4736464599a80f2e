// The workflow canvas: a model, the step that may optimise it, and one profiling step for each target.

import { setUpChipFields } from "./chips.js";
import { $, $$, Refusal, api, facts } from "./common.js";
import { setUpForm } from "./form.js";

const { targets } = facts();
const canvas = $("#canvas");
const optimizer = $("#optimizer");
const steps = () => $$(".step", canvas);
const targetOf = (step) => $("[name=target]", step);
const resizing = new ResizeObserver(drawEdges);

function drawEdges() {
  const frame = canvas.getBoundingClientRect();
  const port = (node, side) => {
    const box = node.getBoundingClientRect();
    return [box[side] - frame.left - canvas.clientLeft, box.top + box.height / 2 - frame.top - canvas.clientTop];
  };
  const links = [[$("#source"), optimizer], ...steps().map((step) => [optimizer, step])];
  const edges = links.map(([from, to]) => {
    const [[x1, y1], [x2, y2]] = [port(from, "right"), port(to, "left")];
    const bend = Math.max(24, (x2 - x1) / 2);
    const edge = document.createElementNS("http://www.w3.org/2000/svg", "path");
    edge.setAttribute("d", `M${x1},${y1} C${x1 + bend},${y1} ${x2 - bend},${y2} ${x2},${y2}`);
    edge.classList.toggle("flowing", Boolean($(".status.running", to === optimizer ? canvas : to)));
    return edge;
  });
  $("#edges").replaceChildren(...edges);
}

function makeMovable(node) {
  const handle = $("h2", node);
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  let [x, y] = [0, 0];
  handle.addEventListener("pointerdown", (event) => {
    if (event.target.closest("button, label, input")) return;
    const [box, frame] = [node, canvas].map((each) => each.getBoundingClientRect());
    const [startX, startY] = [x, y];
    handle.setPointerCapture(event.pointerId);
    handle.onpointermove = ({ clientX, clientY }) => {
      x = startX + clamp(clientX - event.clientX, frame.left - box.left, frame.right - box.right);
      y = startY + clamp(clientY - event.clientY, frame.top - box.top, frame.bottom - box.bottom);
      node.style.translate = `${x}px ${y}px`;
      drawEdges();
    };
  });
  handle.addEventListener("lostpointercapture", () => (handle.onpointermove = null));
  resizing.observe(node);
}

function number() {
  steps().forEach((step, index, all) => {
    $("h2 span", step).textContent = `Profiling step ${index + 1}`;
    Object.assign($("[data-remove]", step), { hidden: all.length === 1, ariaLabel: `Remove step ${index + 1}` });
  });
  drawEdges();
}

function addStep(target) {
  const step = $("#step").content.firstElementChild.cloneNode(true);
  setUpChipFields(step, target);
  $("[data-remove]", step).addEventListener("click", () => {
    step.remove();
    number();
    keep();
    $("#add-step").focus();
  });
  $("#steps").append(step);
  makeMovable(step);
  number();
  return step;
}

function showOptimizer() {
  const isOn = $("#optimize").checked;
  optimizer.classList.toggle("off", !isOn);
  for (const control of $$(":scope > .stack [name]", optimizer)) control.disabled = !isOn;
}

// What helps depends on the chip, so each step optimises the model for its own.
function post({ optimize, ...request }) {
  if (optimize && request.converted) throw new Refusal("A converted model does not match an optimised one. Leave it out, or untick Optimize.");
  return optimize ? api("POST", "/optimize", request) : api("POST", "/runs", { type: "simulated", ...request });
}

$("#optimize").addEventListener("input", showOptimizer);
$("#add-step").addEventListener("click", () => {
  const used = steps().map((step) => targetOf(step).value);
  const after = targets.findIndex((each) => each.id === used.at(-1));
  const next = [...targets.slice(after), ...targets].find((each) => !used.includes(each.id));
  targetOf(addStep(next?.id)).focus();
  keep();
});

$("#workflow").addEventListener("answered", () => {
  const count = $$("[data-run]", canvas).length;
  $("#confirmation span").textContent = `Submitted ${count} ${count === 1 ? "run" : "runs"}.`;
  $("#confirmation").hidden = !count;
});
canvas.addEventListener("refreshed", drawEdges);
resizing.observe(canvas);
makeMovable($("#source"));
makeMovable(optimizer);
const { keep } = setUpForm($("#workflow"), { addGroup: addStep, post });
