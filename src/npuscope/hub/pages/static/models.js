// The Models page.

import { $, element, historyLink } from "./common.js";
import { refresh } from "./parts.js";
import { onFiles, uploadFiles } from "./uploads.js";

const nextSteps = (model) => [element("a", { href: `/fit?model=${model.id}` }, "Find its chip"), " \u00b7 ", historyLink()];

onFiles($("#drop"), (files) =>
  files.forEach(async (file) => {
    if (await uploadFiles($("#drop"), [file], nextSteps)) await refresh($("#models"));
  }),
);
