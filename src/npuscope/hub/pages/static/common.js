// What the pages share: calls to the hub, messages, questions, and parts that refresh.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
export const facts = () => JSON.parse($("#facts").textContent);
export const shapesOf = (text) => text.split(";").map((shape) => shape.trim()).filter(Boolean);
export const query = Object.fromEntries(new URLSearchParams(location.search));

// A model's budget follows it from page to page, for as long as the tab is open.
export const budgets = {
  get: (model) => sessionStorage.getItem(`budget ${model}`) ?? "",
  set: (model, budget) => sessionStorage.setItem(`budget ${model}`, budget),
};

export function choose(select, value) {
  if ([...select.options].some((option) => option.value === value && !option.disabled)) select.value = value;
}

// Gives the response, or throws the hub's own message.
export async function send(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    throw new Error("The hub is not answering. Check that it is running, then try again.");
  }
  if (response.ok) return response;
  if (response.status === 401) location.reload(); // which leads to the sign-in page
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `The hub answered ${response.status}.`), { status: response.status });
}

export async function api(method, path, body) {
  const json = body && !(body instanceof FormData);
  const response = await send(`/api/v1${path}`, {
    method,
    body: json ? JSON.stringify(body) : body,
    headers: json ? { "Content-Type": "application/json" } : {},
  });
  return response.status === 204 ? null : response.json();
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const historyLink = () => element("a", { href: "/history" }, "Open the history");

let toastTimer;
export function toast(content, kind = "good") {
  $("#toast").replaceChildren(element("p", { className: `alert ${kind}` }, ...[content].flat()));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), kind === "good" ? 6000 : 12000);
}

// Does the work of a button, which meanwhile shows that it is busy. An error goes in the page's alert.
export async function working(button, work) {
  if (button.ariaBusy === "true") return;
  const alert = $("[data-problem]");
  if (alert) alert.hidden = true;
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (alert) Object.assign(alert, { textContent: error.message, hidden: false });
    else toast(error.message, "bad");
  } finally {
    button.ariaBusy = null;
  }
}

export function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const button = [...form.elements].find((each) => each.type === "submit");
    working(button, () => work(Object.fromEntries(new FormData(form))));
  });
}

// Resolves to null if the user goes back, and otherwise to the text, when a `value` was offered.
export function ask({ title, text = "", value, yes }) {
  const dialog = $("#question");
  const input = $("input", dialog);
  $("h2", dialog).textContent = title;
  $("p", dialog).textContent = text;
  $(".primary", dialog).textContent = yes;
  $(".primary", dialog).classList.toggle("danger", value === undefined);
  Object.assign(input, { hidden: value === undefined, value: value ?? "" });
  dialog.returnValue = "no";
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? input.value : null);
  });
}

export function showLocalTimes(root) {
  for (const time of $$("time", root)) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    time.title = date.toLocaleString();
    time.textContent = date.toLocaleString([], { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  }
}

const shown = new WeakMap();
const latest = new WeakMap();

// Fetches an element's `data-part` again. The page changes only if the part has, and keeps its focus.
export async function refresh(part) {
  const request = send(part.dataset.part).then((response) => response.text());
  latest.set(part, request);
  const html = await request;
  // An open dialog gives the focus back to its button, which must still be there.
  if (latest.get(part) !== request || shown.get(part) === html || $("dialog[open]")) return;
  shown.set(part, html);
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const scrolled = $$(".scroll", part).map((each) => each.scrollLeft);
  part.innerHTML = html;
  showLocalTimes(part);
  $$(".scroll", part).forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  if ($("[data-ended]", part)) delete part.dataset.live;
  part.dispatchEvent(new Event("refreshed", { bubbles: true }));
}

// Shows a run's status in `part` until the run ends.
export function follow(part, run) {
  Object.assign(part.dataset, { part: `/parts/runs/${run.id}`, live: "" });
  return refresh(part);
}

export function confirmInstead(form, run) {
  const confirmation = $("#confirmation");
  [form.hidden, confirmation.hidden] = [true, false];
  confirmation.focus();
  return follow($(".outcome", confirmation), run);
}

// Calls `take` with the files that are dropped on `zone` or chosen through its button.
export function onFiles(zone, take) {
  const input = $("input[type=file]", zone);
  $("[data-browse]", zone).addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = ""; // so that choosing the same file again counts
    if (files.length) take(files);
  });
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("over");
    if (event.dataTransfer.files.length) take([...event.dataTransfer.files]);
  });
}

export function upload(path, zone, file, fields = {}) {
  const { limit, refusal } = $("input[type=file]", zone).dataset;
  if (file.size > Number(limit)) throw new Error(refusal);
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) body.append(name, value);
  return api("POST", path, body);
}
