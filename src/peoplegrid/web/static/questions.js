// A question: how it is made, what the API is asked for it, and how it is told to the user.

import { post } from "./server.js";
import { decimal, tr } from "./text.js";

/** @typedef {import("./server.js").Refusal} Refusal */

/** The files that each way of finding travel times takes. @type {Partial<Record<Mode, Attachment[]>>} */
export const TRAVEL = { friction: ["friction"], land_cover: ["land_cover", "speeds", "roads"] };

/** @param {Pick<Question, "key" | "kind" | "source" | "features"> & Partial<Question>} own @returns {Question} */
export const newQuestion = (own) => ({ mode: "own", attached: {}, reading: {}, without: [], names: {}, ...own });

/** Whether its rows share out the land, so that removing one changes the others. @param {Question} question */
export const isShared = ({ mode }) => mode === "nearest" || mode in TRAVEL;

/** A polygon is never counted as the catchment of its centre. @param {Question} question @returns {Mode[]} */
export const modesOf = ({ points }) =>
  points ? ["own", "buffer", "nearest", "friction", "land_cover"] : ["own", "buffer"];

/** Whether the user has yet to choose a file or a column that it needs. @param {Question} question */
export function isIncomplete({ mode, attached, reading }) {
  const lacksFile = (TRAVEL[mode] ?? []).some((name) => name !== "roads" && !attached[name]);
  return lacksFile || Boolean(reading.x) !== Boolean(reading.y);
}

/** @param {Question} question */
const readingOf = ({ reading }) => Object.fromEntries(Object.entries(reading).filter(([, value]) => value));

/** The question as a part of /api/collection. Only the fields of its own mode are sent. @param {Question} question */
export function asPart(question) {
  const { features, mode, metres, minutes, attached, id, without, names } = question;
  const files = TRAVEL[mode];
  return {
    ...readingOf(question),
    ...Object.fromEntries((files ?? []).map((name) => [name, attached[name]])),
    features,
    id,
    without,
    names,
    source: sourceOf(question),
    nearest: isShared(question),
    buffer: mode === "buffer" ? metres : undefined,
    max_distance: mode === "nearest" ? metres : undefined,
    max_minutes: files ? minutes : undefined,
  };
}

/** Read a file's columns and shapes, and drop the choices that do not suit them. @param {Question} question */
export async function inspected(question) {
  if (question.kind !== "file" || question.points !== undefined) return question;
  /** @type {{columns: string[], name: string | null, points: boolean}} */
  const { columns, name, points } = await post("api/file", { features: question.features, ...readingOf(question) });
  const keepsId = question.id?.every((column) => columns.includes(column));
  const read = { ...question, columns, points, id: keepsId ? question.id : name ? [name] : undefined };
  return modesOf(read).includes(read.mode) ? read : { ...read, mode: /** @type {Mode} */ ("own") };
}

/** The question with an empty field for what a refusal says that its file needs. @param {Question} question @param {Refusal} refusal */
export function withFields(question, { needs, choices }) {
  if (needs === "layer") return { ...question, layers: choices, reading: { layer: "" } };
  if (needs === "x") return { ...question, columns: choices, reading: { ...question.reading, x: "", y: "" } };
  return { ...question, reading: { [String(needs)]: "", ...question.reading } };
}

/**
 * What to do about a file that cannot be read as it is. The server's own words name the keys of a config.
 *
 * @param {Refusal} refusal
 * @param {boolean} hasFields The file of areas has them. One of roads, speeds or land cover must be saved again.
 */
export function remedy({ file = "", needs, message }, hasFields) {
  const texts = {
    layer: [
      tr("{name} has several layers or sheets.", { name: file }),
      tr("Choose one."),
      tr("Save the one that you need as a file of its own."),
    ],
    x: [
      tr("{name} has no columns named lon and lat.", { name: file }),
      tr("Choose those that hold its coordinates."),
      tr("Save it as a GeoPackage."),
    ],
    encoding: [
      tr("{name} has letters that cannot be read.", { name: file }),
      tr("Choose how its text was saved."),
      tr("Save it as UTF-8."),
    ],
    decimal: [
      tr("The numbers in {name} can be read in two ways.", { name: file }),
      tr("Choose its decimal mark."),
      tr("Write them with fewer than three decimals."),
    ],
    crs: [
      tr("{name} does not say where its coordinates lie.", { name: file }),
      tr("Give its coordinate system or, for a shapefile, add its .prj."),
      tr("Save it with its coordinate system, which for a shapefile is the .prj."),
    ],
  };
  if (!needs || needs === "y") return message;
  const [problem, withField, without] = texts[needs];
  return `${problem} ${hasFields ? withField : without}`;
}

/** @param {Question} question */
export function sourceOf({ kind, source, reading }) {
  if (kind === "point") return tr("point");
  if (kind === "drawn") return tr("drawn shape");
  return reading.layer ? `${source} (${reading.layer})` : source;
}

/** How its rows are counted, in a few words. @param {Question} question */
export function methodOf({ mode, metres, minutes, points, kind }) {
  const km = decimal((metres ?? 0) / 1000);
  if (mode in TRAVEL) {
    return minutes ? tr("nearest, up to {n} min", { n: decimal(minutes) }) : tr("nearest by travel time");
  }
  if (mode === "nearest") return metres ? tr("nearest, up to {km} km", { km }) : tr("nearest in a straight line");
  if (mode === "buffer" && metres) return tr("within {km} km", { km });
  return points || kind === "point" ? tr("in its own cell") : tr("inside the shape");
}
