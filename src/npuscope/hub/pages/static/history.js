// The history: filters that apply as they change, and the choice of two runs to compare. The address holds both.

import { address, queryOf, restore, setAddress } from "./address.js";
import { $, $$, messageOf, toast } from "./common.js";
import { refresh } from "./parts.js";

const filters = $("#filters");
const runs = $("#runs");
// The choice outlives paging and searching, since the two runs may be far apart.
let picked = address().getAll("pick");

function withPicks(query) {
  query.delete("pick");
  for (const id of picked) query.append("pick", id);
  return query;
}

function showPicked() {
  for (const box of $$("[type=checkbox]", runs)) box.checked = picked.includes(box.value);
  for (const link of $$("[data-keeps-picks]", runs)) link.search = withPicks(new URLSearchParams(link.search));
  $("#compare").disabled = picked.length !== 2;
  $("#compare").classList.toggle("primary", picked.length === 2);
  $("#compare").textContent = ["Tick two runs to compare", "Tick one more to compare", "Compare the two runs"][picked.length];
}

function show(query) {
  setAddress(withPicks(query));
  showPicked();
  runs.dataset.part = `/parts/history?${query}`;
  refresh(runs).catch((error) => toast(messageOf(error), "bad"));
}

function pick(ids) {
  picked = ids.slice(-2);
  show(address());
}

function dropDeleted() {
  const gone = $("[data-gone]", runs).dataset.gone.split(" ");
  if (picked.some((id) => gone.includes(id))) pick(picked.filter((id) => !gone.includes(id)));
  else showPicked();
}

runs.addEventListener("change", ({ target: box }) => pick([...picked.filter((id) => id !== box.value), ...(box.checked ? [box.value] : [])]));
runs.addEventListener("click", ({ target }) => target.id === "untick" && pick([]));
runs.addEventListener("refreshed", dropDeleted);
$("#compare").addEventListener("click", () => location.assign(`/history/compare?${withPicks(new URLSearchParams())}`));

restore(filters, address());
filters.addEventListener("input", () => show(queryOf(filters)));
filters.addEventListener("submit", (event) => event.preventDefault());
dropDeleted();
