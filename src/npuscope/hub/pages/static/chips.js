// The target, engine and threads fields, which offer only what the chosen chip has.

import { $, choose, facts } from "./common.js";

export function setUpChipFields(root, start) {
  const [target, engine, threads] = ["target", "engine", "threads"].map((name) => $(`[name=${name}]`, root));

  function narrow() {
    const chip = facts().targets.find((each) => each.id === target.value);
    engine.replaceChildren(...chip.engines.map((each) => new Option(`${each.engine.toUpperCase()} (${each.name})`, each.engine)));
    threads.max = chip.cores;
    threads.value = Math.min(threads.value, chip.cores);
  }

  for (const id of ["imx93", start.target]) choose(target, id);
  threads.value = Number(start.threads) || 1;
  narrow();
  choose(engine, start.engine);
  target.addEventListener("change", narrow);
}
