// The table of all rows, a page at a time.

import { byId, control, element, say } from "./dom.js";
import { methodOf, sourceOf } from "./questions.js";
import { capital, chance, counted, folded, interval, people, remarks, tr } from "./text.js";

const PAGE = 50; // rows
const FEW = 10; // rows that need no search

/** @param {string} className @param {...(Node | string)} content */
const cell = (className, ...content) => element("td", { className }, ...content);

/** @param {Question} question */
const how = (question) => `${capital(methodOf(question))} · ${sourceOf(question)}`;

/** @param {string} ariaLabel @param {() => void} remove */
function cross(ariaLabel, remove) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    event.stopPropagation();
    if (event.detail < 2) remove(); // the second click of a double click lands on the next row
  };
  return element("button", { ariaLabel, onclick }, "×");
}

/** @param {{select: (row: Row) => void, remove: (row: Row) => void, removeFile: (question: Question) => void}} actions */
export function openTable(actions) {
  /** @type {{rows: Row[], selected?: Row, above?: number}} */
  let shown = { rows: [] };
  let page = 0;
  // Pressing on a row enters the field that was being typed in. If its answer replaced the row, the click would be lost.
  let [isPressed, isDue] = [false, false];
  byId("rows").onpointerdown = () => {
    isPressed = true;
  };
  for (const name of ["pointerup", "pointercancel"]) {
    addEventListener(name, () =>
      setTimeout(() => {
        isPressed = false;
        if (isDue) draw();
      }),
    );
  }

  function found() {
    const wanted = folded(control("filter").value.trim());
    return wanted ? shown.rows.filter((row) => folded(row.name).includes(wanted)) : shown.rows;
  }

  /** A file's rows stand under a line that says how they are counted. @param {Row} row @param {number} index @param {Row[]} page */
  function lines(row, index, page) {
    const { question } = row;
    if (question.kind !== "file" || page[index - 1]?.question.key === question.key) return [line(row)];
    const heading = element("th", { colSpan: shown.above === undefined ? 4 : 5, scope: "rowgroup" }, how(question));
    const remove = cross(tr("Remove all rows of {name}", { name: question.source }), () =>
      actions.removeFile(question),
    );
    return [element("tr", { className: "file" }, heading, cell("remove", remove)), line(row)];
  }

  /** @param {Row} row */
  function line(row) {
    const zone = row.zone.properties;
    const remove = cross(tr("Remove {name}", { name: row.name }), () => actions.remove(row));
    const { text, className } = remarks(row);
    return element(
      "tr",
      { className: row === shown.selected ? "selected" : "", onclick: () => actions.select(row) },
      cell("name", element("button", { ariaCurrent: String(row === shown.selected) }, row.name)),
      cell("number mean", people(zone.mean)),
      cell("number interval", zone.mean === null ? "–" : interval(zone)),
      ...(shown.above === undefined ? [] : [cell("number chance", chance(zone.p_above))]),
      cell(
        "how",
        element("span", {}, row.question.kind === "file" ? "" : how(row.question)),
        " ",
        element("em", { className }, text),
      ),
      cell("remove", zone.reached ? remove : ""),
    );
  }

  function draw() {
    isDue = isPressed;
    if (isDue) return;
    const listed = found();
    page = Math.max(0, Math.min(page, Math.ceil(listed.length / PAGE) - 1));
    const [first, last] = [page * PAGE, Math.min((page + 1) * PAGE, listed.length)];
    const buttons = () => [...byId("rows").querySelectorAll("button")];
    const focused = buttons().indexOf(/** @type {HTMLButtonElement} */ (document.activeElement));
    byId("rows").replaceChildren(...listed.slice(first, last).flatMap(lines));
    if (focused >= 0) (buttons()[focused] ?? buttons().at(-1) ?? byId("undo")).focus({ preventScroll: true });
    const ends = { first: Math.min(first + 1, last), last, n: listed.length };
    say("page-range", tr("{first}–{last} of {n}", ends));
    for (const id of ["page-range", "previous", "next"]) byId(id).hidden = shown.rows.length <= PAGE;
    control("previous").disabled = page === 0;
    control("next").disabled = last === listed.length;
  }

  /** @param {number} to */
  function turn(to) {
    page = to;
    draw();
    byId("scroller").scrollTop = 0;
  }

  byId("filter").oninput = () => turn(0);
  byId("previous").onclick = () => turn(page - 1);
  byId("next").onclick = () => turn(page + 1);

  /** @param {Row[]} rows @param {Row | undefined} selected @param {Settings} settings */
  return function showTable(rows, selected, { above }) {
    const isOther = selected?.id !== shown.selected?.id || selected?.question.key !== shown.selected?.question.key;
    shown = { rows, selected, above };
    if (rows.length <= FEW || (isOther && selected && !found().includes(selected))) control("filter").value = "";
    if (isOther && selected) page = Math.floor(found().indexOf(selected) / PAGE);
    byId("pages").hidden = rows.length <= FEW;
    byId("table").hidden = !rows.length;
    const areas = tr("{n} area", "{n} areas", { n: rows.length });
    say("count", rows.length ? `${areas} · ${counted(rows[0].zone.properties)}` : tr("The table is empty."));
    say("chance-heading", above !== undefined && tr("Chance of more than {n}", { n: above }));
    const onPhone = tr("Chance of more than {n}:", { n: above ?? "" });
    byId("rows").style.setProperty("--chance-label", JSON.stringify(onPhone));
    draw();
    const marked = byId("rows").querySelector(".selected");
    if (isOther && marked instanceof HTMLElement)
      byId("scroller").scrollTop = marked.offsetTop - 2 * marked.offsetHeight;
  };
}
