// The On-device page. Each list holds only what the boards chosen so far really have.

import { $, api, choose, confirmInstead, facts, onSubmit, query, shapesOf } from "./common.js";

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
const chosen = () => choices[$("#device").selectedIndex];

function offer(select, options) {
  const before = select.value;
  select.replaceChildren(...options.map(([text, value]) => new Option(text, value, false, value === before)));
}

function narrow() {
  let boards = chosen()?.boards ?? [];
  offer($("#backend"), distinct(boards.flatMap((board) => board.backends)).map((unit) => [unit.toUpperCase(), unit]));
  boards = boards.filter((board) => board.backends.includes($("#backend").value));
  const images = distinct(boards.map((board) => board.image));
  const any = images.length > 1 ? [["Any", ""]] : [];
  const known = images.filter(Boolean).map((image) => [image, image]);
  const isMcu = targets.find((each) => each.id === boards[0]?.target)?.kind === "mcu";
  offer($("#image"), known.length ? [...any, ...known] : [[isMcu ? "None, on an MCU" : "unknown", ""]]);
  const busy = boards.length && boards.every((board) => board.status === "busy");
  $("#wait").textContent = busy ? "It is busy, so this run will wait its turn." : "";
}

for (const choice of choices) {
  const option = new Option(choice.text, choice.request.device ?? `any ${choice.request.target}`);
  $("#device").append(Object.assign(option, { disabled: !choice.boards.length }));
}
const wanted = choices.findIndex(({ request, boards }) =>
  query.device ? request.device === query.device && boards.length : boards.some((board) => board.target === query.target),
);
if (wanted >= 0) $("#device").selectedIndex = wanted;
else if (query.device || query.target) {
  // Otherwise another chip would be measured in its place, unnoticed.
  const missing = query.device ?? `${chipName(query.target)} board`;
  Object.assign($("#missing"), { hidden: false }).prepend(`This farm has no ${missing} online. Choose another device, or `);
  $("#device").selectedIndex = -1;
}
$("#device").addEventListener("change", () => {
  $("#backend").replaceChildren(); // so that the new board starts on its best backend
  narrow();
});
$("#backend").addEventListener("change", narrow);
narrow();
choose($("#backend"), query.engine);
narrow();

onSubmit(form, async ({ backend, image, model, name, shapes, threads }) => {
  const options = { backend, image, name, input_shapes: shapesOf(shapes), threads: Number(threads) || null };
  const run = await api("POST", "/runs", { type: "on_device", model_id: model, ...options, ...chosen().request });
  await confirmInstead(form, run);
});

$("#confirmation").addEventListener("refreshed", () => {
  if ($("[data-ended]")) $("#confirmation h2").textContent = `Profiling ${$("#confirmation .status").textContent}`;
});
