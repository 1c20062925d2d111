"use strict";
// Searches, sorts, opens and downloads the rows. It never writes any text as markup.
(() => {
  const table = document.getElementById("table");
  if (!table) return;
  const [search, count, more, link, offered] = ["search", "count", "more", "download", "offered"]
    .map((id) => document.getElementById(id));
  const headers = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });
  const PAGE = 20;
  let limit = PAGE;
  let widened = false; // whether other matches are shown after the row whose label was typed

  const plain = (text) => text.toLowerCase().replaceAll("\u2212", "-").replace(/\s+/g, " ").trim();
  const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

  // The link starts with the CSV of all rows. Each row knows where its own bytes are in that.
  const csv = Uint8Array.from(atob(link.getAttribute("href").split(",")[1]), (c) => c.charCodeAt(0));
  const rows = [...table.tBodies].map((body) => {
    const cells = [...body.rows[0].cells];
    const texts = cells.map((cell) => cell.textContent.trim());
    const values = cells.map((cell) => Number(cell.dataset.value));
    return {
      body,
      texts,
      values: values.map((value) => (Number.isNaN(value) ? -Infinity : value)),
      searched: [...texts, body.dataset.features].map(plain),
      bytes: body.dataset.bytes.split(" ").map(Number),
    };
  });
  const heading = csv.subarray(0, rows[0].bytes[0]);
  let shown = rows;

  function show() {
    const typed = search.value.trim();
    const wanted = plain(typed);
    const matches = rows.filter((row) => row.searched.some((text) => text.includes(wanted)));
    // Labels such as "ab" and "AB" are different rows, so the case counts where it tells them apart.
    let labelled = wanted ? matches.filter((row) => row.texts[0] === typed) : [];
    if (wanted && !labelled.length) labelled = matches.filter((row) => row.searched[0] === wanted);
    const first = new Set(labelled);
    const others = matches.filter((row) => !first.has(row));
    const withheld = labelled.length && !widened ? others.length : 0;
    shown = withheld ? labelled : [...labelled, ...others];

    // Rows past the limit are hidden on the screen only, so that print has every match.
    const places = new Map(shown.map((row, place) => [row, place]));
    for (const row of rows) {
      row.body.hidden = !places.has(row);
      row.body.classList.toggle("later", places.get(row) >= limit);
    }
    table.append(...shown.map((row) => row.body));
    count.textContent = wanted
      ? `${shown.length.toLocaleString("en")} of ${counted(rows.length, "row")} match “${typed}”`
      : counted(rows.length, "row");
    more.hidden = !withheld && shown.length <= limit;
    more.textContent = withheld
      ? `Show ${counted(withheld, "other row")} with “${typed}” in the text`
      : "Show more rows";

    URL.revokeObjectURL(link.href);
    const parts = [heading, ...shown.map((row) => csv.subarray(...row.bytes))];
    link.href = URL.createObjectURL(new Blob(parts, { type: "text/csv;charset=utf-8" }));
    offered.textContent = `(${counted(shown.length, "row")})`;
  }

  function sort(header) {
    const column = headers.indexOf(header);
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const each of headers) each.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = "numeric" in header.dataset
      ? (a, b) => (a.values[column] > b.values[column]) - (a.values[column] < b.values[column])
      : (a, b) => collator.compare(a.texts[column], b.texts[column]);
    rows.sort((a, b) => sign * order(a, b));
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
    [limit, widened] = [PAGE, false];
    show();
  });
  more.addEventListener("click", () => {
    const seen = Math.min(shown.length, limit);
    if (shown.length > limit) limit *= 5;
    else widened = true;
    show();
    shown[seen]?.body.querySelector("button").focus();
  });
  // On going back, a browser may fill the box again, and sends no input event for that.
  addEventListener("pageshow", show);
  show();
})();
