// The one way to submit. A page has one form, and <form> says what it does:
//   data-asks="/parts/x"  posts a question there, and shows the answer as it streams (see answers.py);
//   data-queues="/runs"   posts to that REST route, and follows the run that it gives;
//   data-fixed='{...}'    keys that every request has.
// The result goes in [data-answer]. A form with repeated [data-group]s sends one request for each, with the other
// fields too, and each group has its own answer. The form gets an "answered" event whenever an answer changes.
//
// Every such form keeps its fields and runs in the address, waits for an upload, clears an answer when a field of
// its question changes, and names bad fields by their labels.

import { address, controlsOf, queryOf, restore, setAddress, textOf } from "./address.js";
import { $, $$, Refusal, api, budgets, element, historyLink, posting, send, showProblem, toast, working } from "./common.js";
import { follow, forget } from "./parts.js";
import { setUpUploadFields } from "./uploads.js";

const READERS = {
  number: Number,
  boolean: (text) => text === "true",
  list: (text) => text.split(";").map((item) => item.trim()).filter(Boolean),
};

function requestOf(...roots) {
  const request = JSON.parse(roots[0].dataset.fixed ?? "{}");
  for (const control of roots.flatMap(controlsOf).filter(textOf)) {
    const [key, text] = [control.dataset.key ?? control.name, textOf(control)];
    const ownKeys = control.selectedOptions?.[0].dataset.request;
    if (ownKeys) Object.assign(request, JSON.parse(ownKeys));
    else if (control.type === "checkbox") (request[key] ??= []).push(text);
    else request[key] = (READERS[control.dataset.type] ?? String)(text);
  }
  return request;
}

// Shows each step as the hub reports it, then the answer.
async function stream(url, request, answer, signal) {
  const [step, clock] = [element("p", { ariaBusy: "true" }, "Starting"), element("p", { className: "note", ariaHidden: "true" })];
  const started = Date.now();
  const reader = (await send(url, { ...posting(request), signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value } = await reader.read().catch(() => ({}));
    signal.throwIfAborted();
    if (value === undefined) throw new Refusal("The hub stopped answering. Check that it is running, then try again.");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.detail) throw new Refusal(line.detail);
      if (line.html) return void (answer.innerHTML = line.html);
      if (!step.isConnected) answer.replaceChildren(element("div", { className: "card empty" }, step, clock));
      if (step.textContent !== line.step) step.textContent = line.step;
      clock.textContent = `${Math.round((Date.now() - started) / 1000)} s so far`;
    }
  }
}

// `start` stands in for the address. `addGroup` adds an empty group, and gives it.
// With `gather`, the groups are rows of one question: it makes the request from the form's and the rows' own.
// `post` replaces the request of a form that queues. `takeOthers` gets the files that are dropped beside a model.
export function setUpForm(form, { start = address(), addGroup, gather, post, takeOthers } = {}) {
  const { asks, queues } = form.dataset;
  const areApart = addGroup && !gather;
  const groups = () => (areApart ? $$("[data-group]", form) : [form]);
  const answerOf = (group) => $("[data-answer]", areApart ? group : document);
  const modelName = () => form.dataset.model ?? form.elements.model.selectedOptions[0]?.dataset.name;
  const pending = new WeakMap();
  const uploads = setUpUploadFields(form, takeOthers);
  let isAsked = false;

  function keep() {
    const query = queryOf(form);
    const runs = groups().map((group) => answerOf(group).dataset.run ?? "");
    if (runs.some(Boolean)) for (const run of runs) query.append("run", run);
    if (asks && (query.size || address().size)) query.set("asked", Number(isAsked));
    setAddress(query);
    form.dispatchEvent(new Event("answered"));
  }

  function clear(group) {
    pending.get(group)?.abort();
    forget(answerOf(group));
    isAsked = false;
  }

  async function answer(group) {
    clear(group);
    const { signal } = pending.set(group, new AbortController()).get(group);
    let request = areApart ? requestOf(form, group) : requestOf(form);
    if (gather) request = gather(request, $$("[data-group]", form).map((row) => requestOf(row)));
    if (asks) {
      isAsked = true;
      keep();
      await stream(asks, request, answerOf(group), signal);
      keep();
      await window.npuscope?.render(answerOf(group));
      return;
    }
    const run = await (post ? post(request) : api("POST", queues, request));
    if (signal.aborted || !group.isConnected) return toast(["The form has changed, but its run was submitted. ", historyLink()]);
    const shown = follow(answerOf(group), run.id);
    keep();
    await shown;
  }

  async function submit() {
    if (!(await uploads.isReady()) || !form.reportValidity()) return;
    groups().forEach(clear);
    for (const group of groups()) {
      try {
        await answer(group);
      } catch (error) {
        if (pending.get(group).signal.aborted) return;
        clear(group);
        keep();
        throw inLabels(error, areApart ? [form, group].flatMap(controlsOf) : $$("[name]", form));
      }
    }
  }

  restore(form, start);
  for (let index = 0, count = addGroup ? 1 : 0; index < count; index++) {
    const group = addGroup();
    count = Math.max(...controlsOf(group).map(({ name }) => start.getAll(name).length));
    restore(group, start, index);
  }
  for (const more of $$("details", form)) more.open = $$("[name]", more).some(textOf);
  start.getAll("run").forEach((run, index) => run && groups()[index] && follow(answerOf(groups()[index]), run));

  form.noValidate = true; // the browser would refuse a model that is still on its way
  form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  form.addEventListener("input", ({ target }) => {
    if (target.type === "file") return;
    const group = areApart && target.closest("[data-group]");
    (group ? [group] : groups()).forEach(clear);
    target.ariaInvalid = null;
    if (target.name === "budget") budgets.set(modelName(), target.value);
    showProblem(null);
    keep();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    for (const control of $$("[aria-invalid]", form)) control.ariaInvalid = null;
    if (form.elements.budget) budgets.set(modelName(), form.elements.budget.value);
    working([...form.elements].find((each) => each.type === "submit"), submit);
  });

  // A link that gives more than a model is a question. So is a budget alone, on a page that has no model field.
  let asksAtOnce = start.has("asked") ? start.get("asked") === "1" : [...start.keys()].some((key) => key !== "model");
  if (form.elements.budget && !start.has("asked") && !start.has("budget")) {
    form.elements.budget.value = budgets.get(modelName());
    asksAtOnce ||= Boolean(form.elements.budget.value && !form.elements.model);
  }
  keep();
  if (asks && asksAtOnce && form.checkValidity()) form.requestSubmit();
  return { keep, takeFiles: uploads.take };
}

// The hub names a request's keys, and the user knows the fields' labels.
function inLabels(error, controls) {
  if (!error.fields) return error;
  const lines = Object.entries(error.fields).map(([key, problem]) => {
    const control = controls.find((each) => (each.dataset.path ?? each.dataset.key ?? each.name) === key);
    if (!control) return problem;
    control.ariaInvalid = "true";
    control.closest("details")?.setAttribute("open", "");
    return `${control.dataset.label}: ${problem}`;
  });
  return new Refusal(lines.join("\n"));
}
