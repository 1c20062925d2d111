"use strict";
// Searches, sorts and opens the rows. It reads the page's text, and never writes any as markup.
(() => {
  const table = document.getElementById("table");
  if (!table) return;
  const [search, count, more] = ["search", "count", "more"].map((id) => document.getElementById(id));
  const headers = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });
  const PAGE = 20;
  let limit = PAGE;

  const rows = [...table.tBodies].map((body) => {
    const cells = [...body.rows[0].cells];
    const texts = cells.map((cell) => cell.textContent.trim());
    const value = Number(cells[1].dataset.value);
    return { body, texts, value: Number.isNaN(value) ? -Infinity : value };
  });

  // Rows past the limit are hidden on the screen only, so that print has every match.
  function show() {
    const wanted = search.value.trim().toLowerCase();
    let matches = 0;
    for (const { body, texts } of rows) {
      body.hidden = !texts.some((text) => text.toLowerCase().includes(wanted));
      body.classList.toggle("later", !body.hidden && ++matches > limit);
    }
    const [found, all] = [matches, rows.length].map((n) => n.toLocaleString("en"));
    count.textContent = wanted
      ? `${found} of ${all} rows match “${search.value.trim()}”`
      : `${all} ${rows.length === 1 ? "row" : "rows"}`;
    more.hidden = matches <= limit;
  }

  function sort(header) {
    const column = headers.indexOf(header);
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const each of headers) each.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = "numeric" in header.dataset
      ? (a, b) => (a.value > b.value) - (a.value < b.value)
      : (a, b) => collator.compare(a.texts[column], b.texts[column]);
    rows.sort((a, b) => sign * order(a, b));
    for (const { body } of rows) table.append(body);
    show();
  }

  for (const header of headers) header.addEventListener("click", () => sort(header));
  for (const { body } of rows) {
    const [line, detail] = body.rows;
    line.addEventListener("click", () => {
      detail.hidden = !detail.hidden;
      line.querySelector("button").setAttribute("aria-expanded", !detail.hidden);
    });
  }
  search.addEventListener("input", () => {
    limit = PAGE;
    show();
  });
  more.addEventListener("click", () => {
    limit *= 5;
    show();
  });
  show();
})();
