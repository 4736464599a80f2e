// Draws a report's charts and its long tables, and lets its graph be explored.
(() => {
  "use strict";

  // A table of up to MOST_ROWS is shown whole.
  const [MOST_ROWS, PAGE_ROWS] = [300, 100];
  const TWO_VIEWS_PX = 740; // as in report.css, with the panel's padding

  const collator = new Intl.Collator(undefined, { numeric: true });
  const count = (number) => number.toLocaleString("en");
  const figures = new WeakMap();
  const enhanced = new WeakSet();
  const address = () => new URLSearchParams(location.hash.slice(1));

  function remember(values) {
    const state = address();
    for (const [name, value] of values) {
      if (value) state.set(name, value);
      else state.delete(name);
    }
    history.replaceState(null, "", Object.assign(new URL(location), { hash: state }));
  }

  // Plotly needs real colours, and only the browser can resolve a variable for the current theme.
  function colour(variable) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(${variable})`;
    const value = getComputedStyle(probe).color;
    probe.remove();
    return value;
  }

  function draw(chart) {
    const { data, layout } = JSON.parse(figures.get(chart), (key, value) =>
      key === "color" && typeof value === "string" ? colour(value) : value,
    );
    const [border, text, muted] = ["--border", "--text", "--muted"].map(colour);
    const axis = { gridcolor: border, zerolinecolor: border, automargin: true, ticklabelstandoff: 6 };
    const themed = {
      height: 250,
      showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
      ...layout,
      margin: { l: 10, r: 10, t: 24, b: 10 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: getComputedStyle(chart).fontFamily, size: 12, color: muted },
      hovermode: "closest",
      hoverlabel: { bgcolor: colour("--raised"), bordercolor: border, align: "left", font: { color: text } },
      modebar: { bgcolor: "transparent", color: muted, activecolor: text },
      xaxis: { ...axis, showgrid: false, zeroline: false, ...layout.xaxis },
      yaxis: { ...axis, fixedrange: true, zeroline: !layout.yaxis?.ticktext, ...layout.yaxis },
    };
    chart.style.height = `${themed.height}px`;
    return Plotly.react(chart, data.map((trace) => ({ hoverinfo: "text", ...trace })), themed, {
      responsive: true,
      displaylogo: false,
      modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
    });
  }

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function bar(share, tone) {
    const [svg, rect] = ["svg", "rect"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    svg.setAttribute("class", `report-bar ${tone}`);
    svg.ariaHidden = "true";
    for (const [name, value] of Object.entries({ width: `${100 * Math.min(share ?? 0, 1)}%`, height: "100%", rx: 2 })) {
      rect.setAttribute(name, value);
    }
    svg.append(rect);
    return svg;
  }

  function cell({ label, kind, cells, titles, notes, remarks, values, tones, depths }, row) {
    const [text, tone] = [cells[row], tones[row] ?? (values[row] === null ? "dim" : "")];
    if (kind === "bar") return element("td", { className: "bar" }, bar(values[row], tone));
    const shown = element("span", { className: `${kind === "badge" && text ? "badge" : "tone"} ${tone}` }, text);
    const className = `${kind === "badge" ? "text" : kind} ${depths[row] ? "child" : ""}`;
    const made = element("td", { className, title: titles[row] ?? (kind === "text" ? text : "") }, shown);
    made.dataset.label = label;
    if (notes[row]) made.append(" ", element("small", {}, notes[row]));
    const folded = [];
    for (const [remark, weight] of remarks[row] ?? []) {
      const line = element("p", { className: `report-note tone ${weight}` }, remark);
      if (weight) made.append(line);
      else folded.push(line);
    }
    if (folded.length) made.append(element("details", {}, element("summary", {}, "Details"), ...folded));
    return made;
  }

  // Unknown values go last, either way.
  function comparing({ cells, values }, sign) {
    if (!values.length) return (a, b) => sign * collator.compare(cells[a], cells[b]);
    return (a, b) => (values[a] === null) - (values[b] === null) || sign * (values[a] - values[b]);
  }

  // Shows a long table a page at a time. Its filter, order and page are kept in the address, after the #.
  function setUpLongTable(table, number) {
    const panel = table.closest("section");
    const { columns, tags } = JSON.parse(panel.querySelector("script").textContent);
    const form = panel.querySelector("form");
    const { filter, only, page } = form.elements;
    const status = form.querySelector("[role=status]");
    const headings = [...table.tHead.rows[0].cells];
    columns.forEach((column, at) => (column.label = headings[at].textContent));
    const every = [...columns[0].cells.keys()];
    const worded = columns.filter(({ kind }) => kind !== "number");
    const textOf = (row) => worded.map((each) => `${each.titles[row] ?? each.cells[row]} ${each.notes[row] ?? ""}`).join(" ");
    const key = (name) => name + (number || "");
    const stored = (name) => address().get(key(name)) ?? "";
    const pageRows = every.length > MOST_ROWS ? PAGE_ROWS : MOST_ROWS;
    let sort = stored("sort");
    let marked = -1;

    function listed() {
      const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
      const rows = every.filter((row) => {
        const text = words.length ? textOf(row).toLowerCase() : "";
        return (!only.value || tags[row].includes(only.value)) && words.every((word) => text.includes(word));
      });
      const [index, order] = sort.split("-");
      headings.forEach((heading, at) => (heading.ariaSort = order && at === Number(index) ? order : null));
      if (order && columns[index]) rows.sort(comparing(columns[index], order === "ascending" ? 1 : -1));
      return rows;
    }

    function show(wantedPage, size = pageRows) {
      const rows = listed();
      const pages = Array.from({ length: Math.ceil(rows.length / size) }, (_, at) => [at * size + 1, Math.min((at + 1) * size, rows.length)]);
      page.replaceChildren(...pages.map(([first, last], at) => new Option(`Rows ${count(first)} to ${count(last)}`, at || "")));
      page.selectedIndex = Math.min(Number(wantedPage) || 0, pages.length - 1);
      page.hidden = pages.length < 2;
      const shown = rows.slice(page.value * size).slice(0, size);
      table.tBodies[0].replaceChildren(...shown.map((row) => element("tr", { ariaCurrent: row === marked || null }, ...columns.map((each) => cell(each, row)))));
      status.textContent = `${count(rows.length)} of ${count(every.length)} ${status.dataset.noun}`;
    }

    function change(wantedPage) {
      show(wantedPage);
      table.parentElement.scrollTop = 0;
      const state = { filter: filter.value, only: only.value, page: page.value, sort };
      remember(Object.entries(state).map(([name, value]) => [key(name), value]));
    }

    // Marks the row with this id. To `reveal` it may take another page, or the end of a filter.
    table.addEventListener("mark", ({ detail: { id, reveal } }) => {
      marked = columns[0].cells.indexOf(id);
      if (marked < 0 || !reveal) return show(page.value);
      if (!listed().includes(marked)) filter.value = only.value = "";
      change(Math.floor(listed().indexOf(marked) / pageRows));
      table.parentElement.scrollTop = table.querySelector("[aria-current]").offsetTop - table.parentElement.clientHeight / 2;
    });

    table.tHead.addEventListener("click", ({ target }) => {
      const heading = target.closest("th");
      if (!heading) return;
      // Numbers sort with the largest first. A third click restores the order of the run.
      const orders = heading.classList.contains("number") ? ["descending", "ascending", null] : ["ascending", "descending", null];
      const order = orders[(orders.indexOf(heading.ariaSort) + 1) % 3];
      sort = order ? `${heading.cellIndex}-${order}` : "";
      change(0);
    });
    form.addEventListener("input", ({ target }) => change(target === page ? page.value : 0));
    form.addEventListener("submit", (event) => event.preventDefault());
    addEventListener("beforeprint", () => show(0, every.length));
    addEventListener("afterprint", () => show(stored("page")));
    only.append(...[...new Set(tags.flat())].sort().map((tag) => new Option(tag)));
    filter.value = stored("filter");
    only.value = stored("only");
    if (only.selectedIndex < 0) only.value = "";
    show(stored("page"));
  }

  // A shape's key is that of its view, then its own part. A block opens the view that has its key.
  function setUpGraph(panel) {
    const table = panel.closest(".report").querySelector(".report-long");
    const views = [...panel.querySelectorAll("[data-view]")];
    const [details, toRow] = panel.querySelector(".report-chosen").children;
    const hint = details.textContent;
    const shapesIn = (root) => [...root.querySelectorAll("[data-key]")];
    const shapeOf = (key) => shapesIn(panel).find((shape) => shape.dataset.key === key);
    let chosen;

    function describe(shape = chosen) {
      details.textContent = shape?.firstElementChild.textContent ?? hint;
      details.className = shape ? "described" : "";
    }

    function open(key) {
      const isOpen = (view) => `${key}-`.startsWith(`${view}-`);
      for (const view of views) view.hidden = !isOpen(view.dataset.view);
      for (const block of panel.querySelectorAll("[aria-expanded]")) block.ariaExpanded = isOpen(block.dataset.key);
      const shown = views.filter((view) => !view.hidden).reverse();
      views.forEach((view) => (view.dataset.depth = shown.indexOf(view)));
      for (const { lastElementChild: box } of shown) {
        const shape = box.querySelector("[aria-expanded=true], [aria-current]") ?? box.querySelector(".layer, .block");
        const [outer, inner] = [box, shape].map((each) => each.getBoundingClientRect());
        if (inner.left < outer.left || inner.right > outer.right) box.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
        if (inner.top < outer.top || inner.bottom > outer.bottom) box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
      }
      return shown[0];
    }

    function choose(shape, reveal = true) {
      chosen?.removeAttribute("aria-current");
      chosen = shape;
      shape.ariaCurrent = true;
      describe();
      toRow.hidden = !shape.dataset.node;
      table.dispatchEvent(new CustomEvent("mark", { detail: { id: shape.dataset.node, reveal } }));
      remember([["layer", shape.dataset.key]]);
      if (reveal && !shape.ariaExpanded) return;
      const view = open(shape.dataset.key);
      // On a narrow screen the opened view takes the place of this one.
      if (reveal && !shape.checkVisibility()) view.querySelector("button").focus({ preventScroll: true });
    }

    const on = (type, act) => panel.addEventListener(type, (event) => act(event.target.closest("[data-key]") ?? undefined, event));
    on("pointerover", describe);
    on("click", (shape) => shape && choose(shape));
    // Each view is one stop of the Tab key, and the arrow keys move within it.
    on("focusin", (shape) => {
      if (!shape) return;
      describe(shape);
      for (const each of shapesIn(shape.closest("svg"))) each.tabIndex = each === shape ? 0 : -1;
    });
    on("keydown", (shape, event) => {
      const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Enter: 0, " ": 0 }[event.key];
      if (!shape || step === undefined) return;
      event.preventDefault();
      const shapes = shapesIn(shape.closest("svg"));
      if (step) shapes[shapes.indexOf(shape) + step]?.focus();
      else choose(shape);
    });
    for (const view of views) {
      view.querySelector(".layer, .block").tabIndex = 0;
      view.querySelector("button")?.addEventListener("click", () => {
        open(view.dataset.view.replace(/-\d+$/, ""));
        shapeOf(view.dataset.view).focus();
      });
    }
    toRow.addEventListener("click", () => {
      table.dispatchEvent(new CustomEvent("mark", { detail: { id: chosen.dataset.node, reveal: true } }));
      table.querySelector("[aria-current]").scrollIntoView({ block: "center" });
      table.parentElement.focus({ preventScroll: true });
    });
    const stored = shapeOf(address().get("layer"));
    if (stored) choose(stored, false);
    // Where two views fit, the second starts with the block that has the slowest layer.
    else open(views[panel.clientWidth >= TWO_VIEWS_PX && views[1] ? 1 : 0].dataset.view);
  }

  function* fresh(root, selector) {
    for (const element of root.querySelectorAll(selector)) {
      if (!enhanced.has(element)) {
        enhanced.add(element);
        yield element;
      }
    }
  }

  async function render(root) {
    [...fresh(root, ".report-long")].forEach(setUpLongTable);
    [...fresh(root, ".report-graph")].forEach(setUpGraph);
    for (const chart of [...fresh(root, ".report-chart")]) {
      figures.set(chart, chart.firstElementChild.textContent);
      if (!window.Plotly) await new Promise((resolve) => document.getElementById("plotly").addEventListener("load", resolve));
      await draw(chart);
      chart.dataset.drawn = "";
      await new Promise((resolve) => setTimeout(resolve)); // lets a long report show while it is drawn
    }
  }

  function redraw() {
    for (const chart of document.querySelectorAll(".report-chart[data-drawn]")) draw(chart);
  }

  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  new MutationObserver(redraw).observe(document.documentElement, { attributeFilter: ["data-theme"] });
  window.npuscope = { ...window.npuscope, render };
  if (document.readyState === "complete") render(document);
  else document.addEventListener("DOMContentLoaded", () => render(document));
})();
