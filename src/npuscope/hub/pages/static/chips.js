// The fields that go with a target, which offer only what the chosen chip has.

import { $, $$, facts } from "./common.js";

export function setUpChipFields(root, firstTarget = "imx93") {
  const [target, engine, threads] = ["target", "engine", "threads"].map((name) => $(`[name=${name}]`, root));

  function narrow() {
    const chip = facts().targets.find((each) => each.id === target.value);
    if (!chip) return;
    engine.replaceChildren(...chip.engines.map((each) => new Option(`${each.engine.toUpperCase()} (${each.name})`, each.engine)));
    threads.max = chip.cores;
    threads.value = Math.min(threads.value || 1, chip.cores);
    const hasNeutron = chip.engines.some(({ name }) => name.includes("Neutron"));
    const applies = { weights: chip.kind === "mcu", arena: chip.kind === "mcu", converted: hasNeutron };
    for (const control of $$("[name]", root).filter(({ name }) => name in applies)) {
      control.disabled = control.closest(".field").hidden = !applies[control.name];
    }
  }

  target.value = firstTarget;
  target.addEventListener("input", narrow);
  narrow();
}
