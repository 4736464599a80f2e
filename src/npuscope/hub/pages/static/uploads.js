// Files: dropping and choosing them, and uploading models. Each file gets a line that stays until it is dismissed.

import { hold } from "./address.js";
import { $, Refusal, api, element, messageOf } from "./common.js";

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
  if (file.size > Number(limit)) throw new Refusal(refusal);
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) body.append(name, value);
  return api("POST", path, body);
}

export function addLine(kind, ...content) {
  const dismiss = element("button", { type: "button", className: "quiet", ariaLabel: "Dismiss" }, "\u00d7");
  const line = element("p", { className: `alert line ${kind}`, role: kind === "bad" ? "alert" : null }, element("span", {}, ...content), dismiss);
  dismiss.addEventListener("click", () => line.remove());
  $("#uploads").append(line);
  return line;
}

function uploadedText({ name, same_as: known }) {
  if (!known) return `Uploaded ${name}. `;
  return known === name ? `${name} is already here, so nothing has changed. ` : `Uploaded ${name}, which is the same file as ${known}. `;
}

// Gives the model, or null if it was refused. `more` gives what to add to its line.
export async function uploadModel(zone, file, more = () => []) {
  const waiting = element("p", { className: "alert info", ariaBusy: "true" }, `Uploading ${file.name}`);
  $("#uploads").append(waiting);
  try {
    const model = await upload("/models", zone, file);
    waiting.replaceWith(addLine(model.same_as ? "info" : "good", uploadedText(model), ...more(model)));
    return model;
  } catch (error) {
    const message = messageOf(error);
    waiting.replaceWith(addLine("bad", message.includes(file.name) ? message : `${file.name}: ${message}`));
    return null;
  }
}

const isModel = (file) => /\.(tflite|lite|onnx)$/i.test(file.name);

// While a model uploads, the field holds no other, so nothing can be submitted in its place.
export function setUpModelField(form, takeOthers) {
  const field = $("[data-model-field]", form);
  const select = field && $("select", field);
  const tell = () => select.dispatchEvent(new Event("input", { bubbles: true }));
  let awaited = null;

  async function add(file) {
    const model = await uploadModel(field, file);
    if (model && ![...select.options].some(({ value }) => value === model.id)) {
      const option = new Option(model.name, model.id);
      option.dataset.name = model.name;
      select.add(option, $("[data-name]", select));
    }
    return model;
  }

  async function addAndChoose(file) {
    hold(select, "", `Uploading ${file.name}`);
    const placeholder = select.selectedOptions[0];
    tell();
    const model = await add(file);
    if (!placeholder.selected || !placeholder.isConnected) return true; // the user has chosen another since
    if (model) select.value = model.id;
    else hold(select, "", select.dataset.missing);
    tell();
    return Boolean(model);
  }

  function take(files) {
    const [first, ...rest] = takeOthers ? files.filter(isModel) : files.toSorted((a, b) => isModel(b) - isModel(a));
    if (first) {
      const mine = (awaited = addAndChoose(first).finally(() => awaited === mine && (awaited = null)));
    }
    rest.forEach(add);
    takeOthers?.(files.filter((file) => !isModel(file)));
  }

  if (field) onFiles(field, take);
  return {
    take,
    // Waits for the upload, and says whether it gave a model.
    async isReady() {
      let isGood = true;
      while (awaited) isGood = await awaited;
      return isGood;
    },
  };
}
