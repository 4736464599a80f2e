// A page's state is in its address, so that Back, a reload and a shared link all show the same.
// Each named control is one key. The controls of a repeated [data-group] repeat their keys, in order.

import { $$ } from "./common.js";

export const address = () => new URLSearchParams(location.search);

export function setAddress(query) {
  history.replaceState(null, "", Object.assign(new URL(location), { search: query }));
}

// The named controls of a group, or those of a form that are in no group.
export const controlsOf = (root) => $$("[name]", root).filter((each) => each.closest("[data-group], form") === root);

// The value, or "" if the control has none or does not apply.
export function textOf(control) {
  return control.disabled || (control.type === "checkbox" && !control.checked) ? "" : control.value.trim();
}

export function queryOf(form) {
  const query = new URLSearchParams(controlsOf(form).map((each) => [each.name, textOf(each)]).filter(([, text]) => text));
  const grouped = $$("[data-group]", form).flatMap(controlsOf);
  const used = new Set(grouped.filter(textOf).map((each) => each.name));
  for (const control of grouped) if (used.has(control.name)) query.append(control.name, textOf(control));
  return query;
}

// Fills the controls in order. Each tells its listeners, which may change what the next one offers.
export function restore(root, query, index = 0) {
  for (const control of controlsOf(root)) {
    const values = query.getAll(control.name);
    if (control.type === "checkbox") control.checked = values.includes(control.value);
    else if (!values[index]) continue;
    else if (control.options) select(control, values[index]);
    else control.value = values[index];
    control.dispatchEvent(new Event("input"));
  }
}

// Another choice never stands in for one that is not on offer: the form waits until the user makes one.
// An address may give a model by its hash.
function select(control, value) {
  const offered = [...control.options].find((option) => !option.disabled && [option.value, option.dataset.sha256].includes(value));
  if (offered) control.value = offered.value;
  else hold(control, value, control.dataset.missing ?? `${value} (not available)`);
}

// Shows a choice that cannot be submitted, until there is another.
export function hold(control, value, text) {
  const option = Object.assign(new Option(text, value, false, true), { disabled: true });
  control.prepend(option);
  control.selectedIndex = 0;
  control.setCustomValidity("Choose one from the list.");
  const release = () => {
    if (option.selected && option.parentElement) return;
    option.remove();
    if (!control.selectedOptions[0]?.disabled) control.setCustomValidity("");
    control.form.removeEventListener("input", release);
  };
  control.form.addEventListener("input", release);
}
