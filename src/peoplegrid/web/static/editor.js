// The fields of the selected row's own question. They change that question and no other.

import { byId, control, element, offer, say } from "./dom.js";
import { attached, gathered } from "./files.js";
import { FieldError, metres, optionalNumber } from "./numbers.js";
import { isShared, lacking, modesOf, needsWithin, RUN, sourceOf, TRAVEL } from "./questions.js";
import { tr, typed } from "./text.js";

/** @type {Reading[]} */
const READING = ["layer", "encoding", "crs", "decimal", "x", "y"];
/** @type {Attachment[]} */
const ATTACHMENTS = ["friction", "land_cover", "speeds", "roads", "within"];
const USUAL_METRES = 5000;
const CHOICES = ["mode", "stay", "id-column", "parent-column", "where-column", "where"];
export const EDITED = [...READING, ...ATTACHMENTS, ...CHOICES, "distance", "minutes"];

/** The field whose text has not been entered yet, and which an answer must not overwrite. @type {unknown} */
let beingTyped;
for (const name of ["input", "change", "focusout"]) {
  byId("editor").addEventListener(name, ({ target }) => {
    beingTyped = name === "input" ? target : undefined;
  });
}

/** @param {string} id @param {unknown} isShown @param {string} [value] */
function showField(id, isShown, value) {
  byId(`${id}-field`).hidden = !isShown;
  if (value !== undefined && byId(id) !== beingTyped) control(id).value = value;
}

/** @param {Question} question @param {Row | undefined} row None while the question has no answer. @param {Info} info */
export function showEditor(question, row, info) {
  const { kind, mode, reading, id = [], columns = [], layers = [] } = question;
  const isRead = question.points !== undefined;
  const listed = (/** @type {string[]} */ names) => names.map((name) => [name]);
  const modes = {
    own: question.points ? tr("in each point's cell") : tr("inside each shape"),
    buffer: tr("within a distance"),
    nearest: tr("nearest in a straight line"),
    friction: tr("nearest by travel time"),
    land_cover: tr("nearest by land cover and roads"),
  };
  offer(
    "mode",
    modesOf(question).map((one) => [one, modes[one]]),
  );
  offer("layer", listed(["", ...layers]));
  for (const axis of ["x", "y"]) offer(axis, listed(["", ...columns]));
  offer("id-column", [["", tr("id or number")], ...listed(columns)]);
  offer("parent-column", [["", tr("none")], ...listed(columns)]);
  offer("where-column", [["", tr("all rows")], ...listed(Object.keys({ ...question.values, ...question.where }))]);
  offer("stay", [
    ...(needsWithin(question) ? [["", tr("choose…")]] : []),
    ...info.boundaries.map((key) => [RUN + key, tr("the map’s boundaries “{name}”", { name: key })]),
    ["file", tr("the areas of a file")],
    ["none", tr("nothing: they may cross boundaries")],
  ]);

  say("applies", kind === "file" && row && tr("For all areas of {name}", { name: sourceOf(question) }));
  showField("rename", row?.zone.properties.reached, row?.ownName ?? "");
  // A table that lies nowhere on the map may have its columns of coordinates swapped.
  const isAstray =
    question.points && row?.zone.properties.mean === null && /\.(csv|tsv|txt|xlsx)$/i.test(question.source);
  const axes = isAstray || "x" in reading || "y" in reading ? ["x", "y"] : [];
  for (const name of READING) showField(name, name in reading || axes.includes(name), reading[name] ?? "");
  showField("mode", isRead, mode);
  const km = question.metres === undefined ? undefined : question.metres / 1000;
  showField("distance", (isRead || kind === "point") && (mode === "buffer" || mode === "nearest"), typed(km));
  control("distance").placeholder = mode === "nearest" ? tr("no limit") : "";
  showField("minutes", mode in TRAVEL, typed(question.minutes));
  showField("stay", isShared(question), question.within ?? (needsWithin(question) ? "" : "none"));
  const needed = [...(TRAVEL[mode] ?? []), isShared(question) && question.within === "file" && "within"];
  for (const name of ATTACHMENTS) {
    showField(name, needed.includes(name), "");
    say(`${name}-name`, question.attached[name]?.filename ?? tr("browse"));
  }
  byId("no-roads").hidden = mode !== "land_cover" || !question.attached.roads;
  showField("id-column", isRead && columns.length, id.at(-1) ?? "");
  showField("parent-column", isRead && id.length && columns.length > 1, id.at(-2) ?? "");
  showField("where-column", isRead && columns.length, Object.keys(question.where).at(-1) ?? "");
  showFilters(question);
  say("incomplete", lacking(question));
  byId("retry").hidden = Boolean(row || lacking(question));
}

/** What the boxes were made for. Making them again would take the keyboard's focus away. */
let filtersShown = "";

/** A box to tick for each value of the columns that filter the rows. @param {Question} question */
function showFilters({ where, values = {} }) {
  const filters = Object.keys(where).map((column) => ({ column, listed: values[column] ?? [] }));
  if (JSON.stringify(filters) !== filtersShown) {
    filtersShown = JSON.stringify(filters);
    const box = (/** @type {string} */ name, /** @type {string} */ value) => {
      const input = Object.assign(document.createElement("input"), { type: "checkbox", name, value });
      return element("label", { className: "tick" }, input, value || tr("(empty)"));
    };
    const sets = filters.map(({ column, listed }) =>
      element("fieldset", {}, element("legend", {}, column), ...listed.map((value) => box(column, value))),
    );
    say("where", ...sets);
  }
  for (const box of byId("where").querySelectorAll("input")) box.checked = where[box.name]?.includes(box.value) ?? true;
}

/** @param {Question} question @returns {Question["where"]} */
function readFilters({ where }) {
  const boxes = [...byId("where").querySelectorAll("input")];
  const filters = Object.keys(where).map((column) => {
    const own = boxes.filter(({ name }) => name === column);
    const kept = own.filter(({ checked }) => checked).map(({ value }) => value);
    return [column, kept.length < own.length ? kept : null];
  });
  return Object.fromEntries(filters);
}

/**
 * Read a field that has changed, at once, as a change that can be applied to the question when its turn comes.
 *
 * @param {string} field
 * @param {Question} question
 * @param {Info} info
 * @returns {Promise<Partial<Question>>}
 */
export async function readChange(field, question, info) {
  const { value, files } = control(field);
  if (field === "where") return { where: readFilters(question) };
  if (field === "where-column") {
    const inForce = Object.fromEntries(Object.entries(question.where).filter(([, kept]) => kept));
    return { where: value ? { ...inForce, [value]: question.where[value] ?? null } : {} };
  }
  if (field === "stay") return { within: value };
  if (field === "mode") {
    return {
      mode: /** @type {Mode} */ (value),
      metres: value === "buffer" ? (question.metres ?? USUAL_METRES) : undefined,
    };
  }
  if (field === "distance") {
    if (question.mode === "nearest" && !value.trim()) return { metres: undefined };
    return { metres: metres(field, question.kind === "point" ? 0 : 0.001) };
  }
  if (field === "minutes") return { minutes: optionalNumber(field, { least: 1, most: 100_000, whole: true }) };
  if (field === "id-column" || field === "parent-column") {
    const [parent, own] = [control("parent-column").value, control("id-column").value];
    return { id: own ? [...new Set([parent, own])].filter(Boolean) : undefined };
  }
  if (field === "no-roads") return { attached: { ...question.attached, roads: undefined } };
  if (files) {
    const [file] = await gathered([...files]);
    return file ? { attached: { ...question.attached, [field]: await attached(file, info) } } : {};
  }
  const kept = field === "layer" ? {} : question.reading; // another layer has its own columns and coordinates
  const read = { points: undefined, reading: { ...kept, [field]: field === "crs" ? epsgCode(value) : value } };
  return field === "layer" ? { ...read, where: {}, removed: [], renamed: {} } : read;
}

/** From 32633, epsg 32633 or EPSG:32633. @param {string} text */
function epsgCode(text) {
  const code = text.trim().match(/^(?:epsg)?[\s:]*(\d{4,6})$/i)?.[1];
  if (!code) throw new FieldError("crs", tr("give its EPSG code, such as 4326 for longitude and latitude."));
  return `EPSG:${code}`;
}
