// The Models page: uploads, each with a line that says how it went.

import { $, element, historyLink, onFiles, refresh, upload } from "./common.js";

onFiles($("#drop"), async (files) => {
  const lines = files.map((file) => element("p", { className: "alert info", ariaBusy: "true" }, `Uploading ${file.name}`));
  $("#uploads").replaceChildren(...lines);
  for (const [index, file] of files.entries()) {
    let line;
    try {
      const model = await upload("/models", $("#drop"), file);
      const next = element("a", { href: `/fit?model=${model.id}` }, "Find its chip");
      line = element("p", { className: "alert good" }, `Uploaded ${model.name}. `, next, " \u00b7 ", historyLink());
      await refresh($("#models"));
    } catch (error) {
      const named = error.message.includes(file.name) ? "" : `${file.name}: `;
      line = element("p", { className: "alert", role: "alert" }, named + error.message);
    }
    lines[index].replaceWith(line);
  }
});
