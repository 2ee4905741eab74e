// The fields of the selected row's own question. They change that question and no other.

import { byId, control, offer, say } from "./dom.js";
import { attached, gathered } from "./files.js";
import { FieldError, metres, optionalNumber } from "./numbers.js";
import { isIncomplete, modesOf, sourceOf, TRAVEL } from "./questions.js";
import { tr, typed } from "./text.js";

/** @type {Reading[]} */
const READING = ["layer", "encoding", "crs", "decimal", "x", "y"];
/** @type {Attachment[]} */
const ATTACHMENTS = ["friction", "land_cover", "speeds", "roads"];
const USUAL_METRES = 5000;
export const EDITED = [...READING, ...ATTACHMENTS, "mode", "distance", "minutes", "id-column", "parent-column"];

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

/** @param {Question} question @param {Row} [row] None while the question has no answer. */
export function showEditor(question, row) {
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

  say("applies", kind === "file" && row && tr("For all areas of {name}", { name: sourceOf(question) }));
  showField("rename", row?.zone.properties.reached, row?.name ?? "");
  for (const name of READING) showField(name, name in reading, reading[name] ?? "");
  showField("mode", isRead, mode);
  const km = question.metres === undefined ? undefined : question.metres / 1000;
  showField("distance", (isRead || kind === "point") && (mode === "buffer" || mode === "nearest"), typed(km));
  control("distance").placeholder = mode === "nearest" ? tr("no limit") : "";
  showField("minutes", mode in TRAVEL, typed(question.minutes));
  for (const name of ATTACHMENTS) {
    showField(name, TRAVEL[mode]?.includes(name), "");
    say(`${name}-name`, question.attached[name]?.filename ?? tr("browse"));
  }
  byId("no-roads").hidden = mode !== "land_cover" || !question.attached.roads;
  showField("id-column", isRead && columns.length, id.at(-1) ?? "");
  showField("parent-column", isRead && id.length && columns.length > 1, id.at(-2) ?? "");
  byId("incomplete").hidden = !isIncomplete(question);
  byId("retry").hidden = isIncomplete(question);
  byId("unfinished").hidden = Boolean(row);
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
  const afresh = { without: [], names: {} }; // the ids will be others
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
    return { ...afresh, id: own ? [...new Set([parent, own])].filter(Boolean) : undefined };
  }
  if (field === "no-roads") return { attached: { ...question.attached, roads: undefined } };
  if (files) {
    const [file] = await gathered([...files]);
    return file ? { attached: { ...question.attached, [field]: await attached(file, info) } } : {};
  }
  const kept = field === "layer" ? {} : question.reading; // another layer has its own columns and coordinates
  const read = { points: undefined, reading: { ...kept, [field]: field === "crs" ? epsgCode(value) : value } };
  return field === "layer" || field === "encoding" ? { ...read, ...afresh } : read;
}

/** From 32633, epsg 32633 or EPSG:32633. @param {string} text */
function epsgCode(text) {
  const code = text.trim().match(/^(?:epsg)?[\s:]*(\d{4,6})$/i)?.[1];
  if (!code) throw new FieldError("crs", tr("give its EPSG code, such as 4326 for longitude and latitude."));
  return `EPSG:${code}`;
}
