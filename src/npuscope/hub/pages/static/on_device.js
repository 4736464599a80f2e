// The On-device page. Each list holds only what the boards chosen so far really have.

import { address } from "./address.js";
import { $, facts } from "./common.js";
import { setUpForm } from "./form.js";

const { farm, targets } = facts();
const form = $("#measure");
const chipName = (id) => targets.find((each) => each.id === id)?.name ?? (id === "host" ? "a PC" : "unknown chip");
const distinct = (values) => [...new Set(values)];
const online = farm.devices.filter((board) => board.status !== "offline");

const pools = distinct(online.map((board) => board.target))
  .map((target) => ({ request: { target }, boards: online.filter((board) => board.target === target) }))
  .filter((pool) => pool.request.target && pool.boards.length > 1)
  .map((pool) => ({ ...pool, text: `Any ${chipName(pool.request.target)} (${pool.boards.length} boards)` }));
const single = farm.devices
  .toSorted((a, b) => (a.target === "host") - (b.target === "host"))
  .map((board) => ({
    // With the chip that is shown, the hub refuses a name that has come to mean another.
    request: { device: board.name, target: targets.find((each) => each.id === board.target)?.id },
    boards: online.includes(board) ? [board] : [],
    text: `${board.name}: ${chipName(board.target)}${board.status === "online" ? "" : `, ${board.status}`}`,
  }));
const choices = [...pools, ...single];
const valueOf = ({ request }) => request.device ?? `any ${request.target}`;
const chosen = () => choices.find((choice) => valueOf(choice) === $("#device").value);

function offer(select, options) {
  const before = select.value;
  select.replaceChildren(...options.map(([text, value]) => new Option(text, value, false, value === before)));
}

function narrow() {
  const backends = distinct((chosen()?.boards ?? []).flatMap((board) => board.backends));
  offer($("#backend"), backends.map((unit) => [unit.toUpperCase(), unit]));
  narrowImages();
}

function narrowImages() {
  const boards = (chosen()?.boards ?? []).filter((board) => board.backends.includes($("#backend").value));
  const images = distinct(boards.map((board) => board.image));
  const any = images.length > 1 ? [["Any", ""]] : [];
  const known = images.filter(Boolean).map((image) => [image, image]);
  const isMcu = targets.find((each) => each.id === boards[0]?.target)?.kind === "mcu";
  offer($("#image"), known.length ? [...any, ...known] : [[isMcu ? "None, on an MCU" : "unknown", ""]]);
  const busy = boards.length && boards.every((board) => board.status === "busy");
  $("#wait").textContent = busy ? "It is busy, so this run will wait its turn." : "";
}

for (const choice of choices) {
  const option = Object.assign(new Option(choice.text, valueOf(choice)), { disabled: !choice.boards.length });
  option.dataset.request = JSON.stringify(choice.request);
  $("#device").append(option);
}
$("#device").addEventListener("input", () => {
  $("#backend").replaceChildren(); // so that the new board starts on its best backend
  narrow();
});
$("#backend").addEventListener("input", narrowImages);
narrow();

// A link from a simulation gives a chip and an engine, for which any such board will do.
const start = address();
const target = start.get("target");
if (target && !start.has("device")) {
  const found = choices.find(({ boards }) => boards.some((board) => board.target === target));
  start.set("device", found ? valueOf(found) : `any ${target}`);
}
if (start.has("engine") && !start.has("backend")) start.set("backend", start.get("engine"));
const wanted = start.get("device");
if (wanted && !choices.some((choice) => valueOf(choice) === wanted && choice.boards.length)) {
  const missing = wanted.startsWith("any ") ? `${chipName(wanted.slice(4))} board` : wanted;
  Object.assign($("#missing"), { hidden: false }).prepend(`This farm has no ${missing} online. Choose another device, or `);
  $("#device").addEventListener("change", () => ($("#missing").hidden = true));
}
setUpForm(form, { start });

$("#confirmation").addEventListener("refreshed", () => {
  $("#confirmation h2").textContent = $("[data-ended]") ? "Profiling has ended" : "Profiling is in progress";
});
