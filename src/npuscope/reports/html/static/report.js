// Draws a report's charts, and makes its tables sortable and filterable.
(() => {
  "use strict";

  const figures = new WeakMap();
  const enhanced = new WeakSet();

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

  function makeSortable(table) {
    const body = table.tBodies[0];
    const rows = [...body.rows];
    const collator = new Intl.Collator(undefined, { numeric: true });
    table.tHead.addEventListener("click", (event) => {
      const heading = event.target.closest("th");
      if (!heading) return;
      // Numbers sort with the largest first. A third click restores the order of the run.
      const numeric = heading.classList.contains("num");
      const orders = numeric ? ["descending", "ascending", null] : ["ascending", "descending", null];
      const order = orders[(orders.indexOf(heading.getAttribute("aria-sort")) + 1) % 3];
      for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
      const keyed = rows.map((row) => {
        const cell = row.cells[heading.cellIndex];
        return { row, key: numeric ? parseFloat(cell.dataset.value) : cell.textContent };
      });
      if (order) {
        heading.setAttribute("aria-sort", order);
        const sign = order === "ascending" ? 1 : -1;
        const compare = numeric
          ? (a, b) => isNaN(a) - isNaN(b) || sign * (a - b) || 0 // unknown values go last, either way
          : (a, b) => sign * collator.compare(a, b);
        keyed.sort((a, b) => compare(a.key, b.key));
      }
      body.replaceChildren();
      for (const { row } of keyed) body.append(row);
    });
  }

  function makeFilterable(filters) {
    const rows = [...filters.parentElement.querySelector("tbody").rows];
    const texts = rows.map((row) =>
      [...row.querySelectorAll("td:not(.num)")].map((cell) => cell.title || cell.textContent).join(" ").toLowerCase(),
    );
    const [search, kind, status] = ["input", "select", "[role=status]"].map((s) => filters.querySelector(s));
    const apply = () => {
      const words = search.value.toLowerCase().split(/\s+/);
      let shown = 0;
      rows.forEach((row, index) => {
        const wanted = !kind.value || row.dataset.kind === kind.value;
        row.hidden = !(wanted && words.every((word) => texts[index].includes(word)));
        shown += !row.hidden;
      });
      status.textContent = `${shown} of ${rows.length} ${status.dataset.noun}`;
    };
    filters.addEventListener("input", apply);
    apply();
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
    for (const table of fresh(root, ".report [data-sortable]")) makeSortable(table);
    for (const filters of fresh(root, ".report-filters")) makeFilterable(filters);
    for (const chart of [...fresh(root, ".report-chart")]) {
      figures.set(chart, chart.firstElementChild.textContent);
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
