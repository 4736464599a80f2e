// What the pages share: calls to the hub, messages, and the dialog.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
export const facts = () => JSON.parse($("#facts").textContent);

// A model's budget follows it to the pages that a link opens, for as long as the tab is open.
export const budgets = {
  get: (model) => sessionStorage.getItem(`budget ${model}`) ?? "",
  set: (model, budget) => sessionStorage.setItem(`budget ${model}`, budget),
};

// An error whose message is for the user. Any other is a bug.
export class Refusal extends Error {}

export function messageOf(error) {
  if (error instanceof Refusal) return error.message;
  reportError(error);
  return `This page failed: ${error.message}\nThis is a bug in npuscope.`;
}

// Gives the response, or throws the hub's own message.
export async function send(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    throw new Refusal("The hub is not answering. Check that it is running, then try again.");
  }
  if (response.ok) return response;
  if (response.status === 401) location.reload(); // which leads to the sign-in page
  const { detail = `The hub answered ${response.status}.`, fields } = await response.json().catch(() => ({}));
  throw Object.assign(new Refusal(detail), { status: response.status, fields });
}

export const posting = (request) => ({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request) });

// Downloads what the hub may refuse to make. A plain link would save the refusal as a file.
export async function save(url, options) {
  const response = await send(url, options);
  const [, plain, encoded] = response.headers.get("Content-Disposition").match(/filename="(.*)"(?:.*''(.*))?/);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: encoded ? decodeURIComponent(encoded) : plain }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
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

// Shows a message in the page's alert, or with null takes it away.
export function showProblem(message) {
  const alert = $("[data-problem]");
  if (alert) Object.assign(alert, { textContent: message ?? "", hidden: !message });
  else if (message) toast(message, "bad");
}

// Does the work of a button, which meanwhile shows that it is busy.
export async function working(button, work) {
  if (button.ariaBusy === "true") return;
  showProblem(null);
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    showProblem(messageOf(error));
  } finally {
    button.ariaBusy = null;
  }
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
