// Files: dropping and choosing them, and uploading models and sample data. Each file gets a line that stays until it is dismissed.

import { hold } from "./address.js";
import { $, $$, Refusal, api, element, messageOf } from "./common.js";

const MOST_FILES = 1000; // in one request, which is Starlette's limit

// A dropped folder stands for the files in it.
async function filesOf(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, entries] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) entries.push(...batch);
  return (await Promise.all(entries.filter(({ name }) => !name.startsWith(".")).map(filesOf))).flat();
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
  zone.addEventListener("drop", async ({ dataTransfer }) => {
    zone.classList.remove("over");
    const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const files = entries.some((entry) => entry.isDirectory) ? (await Promise.all(entries.map(filesOf))).flat() : [...dataTransfer.files];
    if (files.length) take(files);
  });
}

export function upload(path, zone, files, fields = {}) {
  const { limit, refusal } = $("input[type=file]", zone).dataset;
  if (files.reduce((sum, file) => sum + file.size, 0) > Number(limit)) throw new Refusal(refusal);
  if (files.length > MOST_FILES) throw new Refusal(`Give at most ${MOST_FILES} files, or a zip of them. About 200 are enough.`);
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  for (const file of files) body.append("file", file);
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

// Gives the model or the sample data, or null if it was refused. `more` gives what to add to its line.
export async function uploadFiles(zone, files, more = () => []) {
  const { name } = files[0];
  const waiting = element("p", { className: "alert info", ariaBusy: "true" }, `Uploading ${files[1] ? `${files.length} files` : name}`);
  $("#uploads").append(waiting);
  try {
    const item = await upload(zone.dataset.uploads ?? "/models", zone, files);
    waiting.replaceWith(addLine(item.same_as ? "info" : "good", uploadedText(item), ...more(item)));
    return item;
  } catch (error) {
    const message = messageOf(error);
    waiting.replaceWith(addLine("bad", files[1] || message.includes(name) ? message : `${name}: ${message}`));
    return null;
  }
}

const isModel = (file) => /\.(tflite|lite|onnx)$/i.test(file.name);

// A list with an upload button. While files upload it holds no other choice, so nothing is submitted in their place.
function setUpList(field) {
  const select = $("select", field);
  const tell = () => select.dispatchEvent(new Event("input", { bubbles: true }));
  let awaited = null;

  async function add(files) {
    const item = await uploadFiles(field, files);
    if (item && ![...select.options].some(({ value }) => value === item.id)) {
      const option = new Option(item.name, item.id);
      option.dataset.name = item.name;
      select.add(option, $("[data-name]", select));
    }
    return item;
  }

  async function addAndChoose(files) {
    hold(select, "", `Uploading ${files[0].name}`);
    const placeholder = select.selectedOptions[0];
    tell();
    const item = await add(files);
    if (!placeholder.selected || !placeholder.isConnected) return true; // the user has chosen another since
    if (item) select.value = item.id;
    else hold(select, "", select.dataset.missing);
    tell();
    return Boolean(item);
  }

  return {
    add,
    choose(files) {
      const mine = (awaited = addAndChoose(files).finally(() => awaited === mine && (awaited = null)));
    },
    awaited: () => !select.disabled && awaited,
  };
}

// The form's model field, and any other list that takes uploads.
export function setUpUploadFields(form, takeOthers) {
  const field = $("[data-model-field]", form);
  const select = field && $("select", field);
  const models = field && setUpList(field);
  const lists = models ? [models] : [];

  function take(files) {
    const [first, ...rest] = takeOthers ? files.filter(isModel) : files.toSorted((a, b) => isModel(b) - isModel(a));
    if (first) models.choose([first]);
    for (const file of rest) models.add([file]);
    takeOthers?.(files.filter((file) => !isModel(file)));
  }

  if (field) onFiles(field, take);
  for (const other of $$("[data-uploads]", form)) {
    const list = setUpList(other);
    lists.push(list);
    onFiles(other, (files) => {
      if ($("input", other).multiple) return list.choose(files);
      list.choose(files.slice(0, 1));
      for (const file of files.slice(1)) list.add([file]);
    });
  }
  return {
    take,
    // Waits for the uploads, and says whether each field got its file.
    async isReady() {
      const outcomes = new Map();
      for (let busy; (busy = lists.filter((list) => list.awaited())).length; ) {
        await Promise.all(busy.map(async (list) => outcomes.set(list, await list.awaited())));
      }
      return [...outcomes.values()].every(Boolean);
    },
  };
}
