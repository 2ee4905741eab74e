// The table of all rows, a page at a time.

import { byId, control, element, say } from "./dom.js";
import { methodOf, sourceOf } from "./questions.js";
import { capital, caution, chance, counted, decimal, interval, people, tr } from "./text.js";

const PAGE = 50; // rows
const FEW = 10; // rows that need no search

/** Without case or accents. @param {string} text */
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** @param {{select: (row: Row) => void, remove: (row: Row) => void}} actions */
export function openTable(actions) {
  /** @type {{rows: Row[], selected?: Row, above?: number}} */
  let shown = { rows: [] };
  let page = 0;

  function found() {
    const wanted = folded(control("filter").value.trim());
    return wanted ? shown.rows.filter((row) => folded(row.name).includes(wanted)) : shown.rows;
  }

  /** @param {Row} row */
  function line(row) {
    const zone = row.zone.properties;
    const cell = (/** @type {string} */ className, /** @type {(Node | string)[]} */ ...content) =>
      element("td", { className }, ...content);
    const cross = element("button", { ariaLabel: tr("Remove {name}", { name: row.name }) }, "×");
    cross.onclick = (event) => {
      event.stopPropagation();
      if (event.detail < 2) actions.remove(row); // the second click of a double click lands on the next row
    };
    const how = `${capital(methodOf(row.question))} · ${sourceOf(row.question)}`;
    return element(
      "tr",
      { className: row === shown.selected ? "selected" : "", onclick: () => actions.select(row) },
      cell("name", element("button", { ariaCurrent: String(row === shown.selected) }, row.name)),
      cell("number mean", people(zone.mean)),
      cell("number interval", zone.mean === null ? "–" : interval(zone)),
      ...(shown.above === undefined ? [] : [cell("number chance", chance(zone.p_above))]),
      cell("how", element("span", {}, how), " ", element("em", {}, caution(zone))),
      cell("remove", zone.reached ? cross : ""),
    );
  }

  function draw() {
    const listed = found();
    page = Math.max(0, Math.min(page, Math.ceil(listed.length / PAGE) - 1));
    const [first, last] = [page * PAGE, Math.min((page + 1) * PAGE, listed.length)];
    const buttons = () => [...byId("rows").querySelectorAll("button")];
    const focused = buttons().indexOf(/** @type {HTMLButtonElement} */ (document.activeElement));
    byId("rows").replaceChildren(...listed.slice(first, last).map(line));
    if (focused >= 0) (buttons()[focused] ?? buttons().at(-1) ?? byId("undo")).focus({ preventScroll: true });
    const ends = { first: decimal(Math.min(first + 1, last)), last: decimal(last), n: decimal(listed.length) };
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
    const areas = rows.length === 1 ? tr("1 area") : tr("{n} areas", { n: decimal(rows.length) });
    say(
      "count",
      rows.length ? `${areas} · ${counted(rows[0].zone.properties)}` : tr("Your areas will be listed here."),
    );
    say("chance-heading", above !== undefined && tr("Chance of more than {n}", { n: people(above) }));
    const onPhone = tr("Chance of more than {n}:", { n: people(above ?? null) });
    byId("rows").style.setProperty("--chance-label", JSON.stringify(onPhone));
    draw();
    const marked = byId("rows").querySelector(".selected");
    if (isOther && marked instanceof HTMLElement)
      byId("scroller").scrollTop = marked.offsetTop - 2 * marked.offsetHeight;
  };
}
