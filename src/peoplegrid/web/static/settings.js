// The fields that apply to every row: whom to count, and when.

import { byId, control, offer } from "./dom.js";
import { number, optionalNumber } from "./numbers.js";
import { capital, date, tr, typed } from "./text.js";

const OTHER = "other";
const YEARS_AHEAD = 15;
export const SETTINGS = ["group", "sex", "age-unit", "first-age", "last-age", "year", "threshold"];

/** @param {Info} info */
export function offerSettings(info) {
  const groups = Object.entries(info.offered_groups).map(([group, words]) => [group, capital(words)]);
  offer("group", [["", tr("Everyone")], ...groups, ...(info.bands.length ? [[OTHER, tr("Other ages…")]] : [])]);
  byId("group-field").hidden = !groups.length;
  byId("group").addEventListener("change", showGroup);
  byId("year-field").hidden = !info.date;
  if (!info.date) return;
  const years = [["", tr("{date} (the map)", { date: date(info.date) })]];
  const first = Number.parseInt(info.date, 10) + 1;
  for (let year = first; year < first + YEARS_AHEAD && year <= (info.last_year ?? 0); year++) {
    years.push([String(year), date(`${year}-01-01`)]);
  }
  offer("year", years);
}

function showGroup() {
  byId("ages").hidden = control("group").value !== OTHER;
}

/** Whether other ages have been chosen, but not yet typed. */
export const awaitsAges = () => control("group").value === OTHER && !control("first-age").value;

function chosenGroup() {
  if (control("group").value !== OTHER) return control("group").value || undefined;
  const unit = control("age-unit").value;
  const most = unit ? 999 : 120;
  const first = number("first-age", { least: 0, most, whole: true });
  const last = optionalNumber("last-age", { least: first, most, whole: true });
  return control("sex").value + (last === undefined ? `${first}${unit}plus` : `${first}_${last}${unit}`);
}

/** @returns {Settings} */
export const readSettings = () => ({
  group: chosenGroup(),
  year: Number(control("year").value) || undefined,
  above: optionalNumber("threshold", { least: 0, most: 1e10, whole: true }),
});

/** @param {Settings} settings */
export function showSettings({ group = "", year, above }) {
  control("group").value = group;
  const ages = control("group").value !== group && group.match(/^([fm]?)(\d+)_?(\d*)(m?)(?:plus)?$/);
  if (ages) {
    control("group").value = OTHER;
    for (const [index, id] of ["sex", "first-age", "last-age", "age-unit"].entries())
      control(id).value = ages[index + 1];
  }
  showGroup();
  control("year").value = String(year ?? "");
  control("threshold").value = typed(above);
  if (year || above !== undefined) byId("more").setAttribute("open", "");
}
