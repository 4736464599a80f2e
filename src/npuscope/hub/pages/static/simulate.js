// The workflow canvas: a model node, joined to one profiling step for each target.

import { setUpChipFields } from "./chips.js";
import { $, $$, api, element, facts, follow, onSubmit, query, shapesOf } from "./common.js";

const { targets } = facts();
const canvas = $("#canvas");
const steps = () => $$(".step", canvas);
const control = (step, name) => $(`[name=${name}]`, step);
const resizing = new ResizeObserver(drawEdges);

function drawEdges() {
  const frame = canvas.getBoundingClientRect();
  const port = (node, side) => {
    const box = node.getBoundingClientRect();
    return [box[side] - frame.left - canvas.clientLeft, box.top + box.height / 2 - frame.top - canvas.clientTop];
  };
  const [x1, y1] = port($("#source"), "right");
  const edges = steps().map((step) => {
    const [x2, y2] = port(step, "left");
    const bend = Math.max(40, (x2 - x1) / 2);
    const edge = document.createElementNS("http://www.w3.org/2000/svg", "path");
    edge.setAttribute("d", `M${x1},${y1} C${x1 + bend},${y1} ${x2 - bend},${y2} ${x2},${y2}`);
    edge.classList.toggle("flowing", Boolean($(".status.running", step)));
    return edge;
  });
  $("#edges").replaceChildren(...edges);
}

function makeMovable(node) {
  const handle = $("h2", node);
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  let [x, y] = [0, 0];
  handle.addEventListener("pointerdown", (event) => {
    if (event.target.closest("button")) return;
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

// A result must never stand beside choices that did not make it.
function clearOutcome(step) {
  $(".outcome", step).replaceWith(element("div", { className: "outcome", ariaLive: "polite" }));
}

function addStep(start) {
  const step = $("#step").content.firstElementChild.cloneNode(true);
  setUpChipFields(step, start);
  step.addEventListener("input", () => clearOutcome(step));
  $("[data-remove]", step).addEventListener("click", () => {
    step.remove();
    number();
    $("#add-step").focus();
  });
  $("#steps").append(step);
  makeMovable(step);
  number();
  return step;
}

$("#add-step").addEventListener("click", () => {
  const used = steps().map((step) => control(step, "target").value);
  const after = targets.findIndex((each) => each.id === used.at(-1));
  const next = [...targets.slice(after), ...targets].find((each) => !used.includes(each.id));
  control(addStep({ target: next?.id }), "target").focus();
});

onSubmit($("#workflow"), async ({ model, name, reserve, shapes }) => {
  const common = { type: "simulated", model_id: model, name, reserve, input_shapes: shapesOf(shapes) };
  const confirmation = $("#confirmation");
  confirmation.hidden = true;
  steps().forEach(clearOutcome);
  for (const [index, step] of steps().entries()) {
    const [target, engine, threads] = ["target", "engine", "threads"].map((each) => control(step, each).value);
    await follow($(".outcome", step), await api("POST", "/runs", { ...common, target, engine, threads: Number(threads) }));
    $("span", confirmation).textContent = `Submitted ${index + 1} ${index ? "runs" : "run"}.`;
    confirmation.hidden = false;
  }
});

$("#source").addEventListener("change", () => steps().forEach(clearOutcome));
canvas.addEventListener("refreshed", drawEdges);
resizing.observe(canvas);
makeMovable($("#source"));
addStep(query);
