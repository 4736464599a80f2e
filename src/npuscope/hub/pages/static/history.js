// The history: filters that apply as they change, and the choice of two runs to compare.

import { $, $$, refresh, toast } from "./common.js";

const filters = $("#filters");
const runs = $("#runs");
// The choice outlives paging, since the two runs may be far apart.
const picked = new Map(JSON.parse(sessionStorage.picked ?? "[]"));

function showPicked() {
  sessionStorage.picked = JSON.stringify([...picked]);
  for (const box of $$("[type=checkbox]", runs)) box.checked = picked.has(box.value);
  $("#compare").disabled = picked.size !== 2;
  $("#compare").classList.toggle("primary", picked.size === 2);
  $("#compare").textContent = ["Tick two runs to compare", "Tick one more to compare", "Compare the two runs"][picked.size];
}

runs.addEventListener("change", ({ target: box }) => {
  if (box.checked) picked.set(box.value, box.dataset.created);
  else picked.delete(box.value);
  if (picked.size > 2) picked.delete(picked.keys().next().value);
  showPicked();
});

$("#compare").addEventListener("click", () => {
  const [a, b] = [...picked].sort((x, y) => Date.parse(x[1]) - Date.parse(y[1])).map(([id]) => id);
  picked.clear();
  showPicked();
  location.assign(`/compare?${new URLSearchParams({ a, b })}`);
});

function applyFilters(event) {
  event.preventDefault();
  const query = `?${new URLSearchParams([...new FormData(filters)].filter(([, value]) => value))}`;
  history.replaceState(null, "", `/history${query}`);
  runs.dataset.part = `/parts/history${query}`;
  refresh(runs).catch((error) => toast(error.message, "bad"));
}

filters.addEventListener("input", applyFilters);
filters.addEventListener("submit", applyFilters);
runs.addEventListener("refreshed", showPicked);
showPicked();
