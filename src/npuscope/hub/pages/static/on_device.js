// The On-device page. Each list holds only what the boards chosen so far really have.

import { $, api, confirmInstead, facts, onSubmit } from "./common.js";

const { wanted, farm, targets } = facts();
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
    request: { device: board.name },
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
  offer($("#image"), known.length ? [...any, ...known] : [["unknown", ""]]);
  const busy = boards.length && boards.every((board) => board.status === "busy");
  $("#wait").textContent = busy ? "It is busy, so this run will wait its turn." : "";
}

for (const choice of choices) {
  const option = new Option(choice.text, choice.request.device ?? `any ${choice.request.target}`);
  $("#device").append(Object.assign(option, { disabled: !choice.boards.length }));
  if (choice.request.device === wanted && !option.disabled) option.selected = true;
}
$("#device").addEventListener("change", () => {
  $("#backend").replaceChildren(); // so that the new board starts on its best backend
  narrow();
});
$("#backend").addEventListener("change", narrow);
narrow();

onSubmit(form, async ({ backend, image, model, name }) => {
  const run = await api("POST", "/runs", { type: "on_device", model_id: model, backend, image, name, ...chosen().request });
  await confirmInstead(form, run);
});

$("#confirmation").addEventListener("refreshed", () => {
  if ($("[data-ended]")) $("#confirmation h2").textContent = `Profiling ${$("#confirmation .status").textContent}`;
});
