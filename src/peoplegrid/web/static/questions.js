// A question: how it is made, what the API is asked for it, and how it is told to the user.

import { post, Refusal } from "./server.js";
import { decimal, tr } from "./text.js";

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

/**
 * A refusal that names a way of reading the file, as the fields that mend it and a request to fill them.
 *
 * @param {Question} question
 * @param {unknown} error
 * @returns {{question: Question, request: string} | undefined}
 */
export function remedy(question, error) {
  if (!(error instanceof Refusal) || !error.message.includes(question.source) || question.kind !== "file") return;
  const name = question.source;
  /** @type {Partial<Record<Reading, string>>} */
  const requests = {
    layer: tr("{name} has several layers or sheets. Choose one.", { name }),
    x: tr("{name} has no columns named lon and lat. Choose those that hold its coordinates.", { name }),
    encoding: tr("{name} has letters that cannot be read. Choose how its text was saved.", { name }),
    decimal: tr("The numbers in {name} can be read in two ways. Choose its decimal mark.", { name }),
    crs: tr("{name} does not say where its coordinates lie. Give its coordinate system.", { name }),
  };
  const key = /** @type {Reading[]} */ (Object.keys(requests)).find((one) =>
    new RegExp(`\`${one}[\`:]`).test(error.message),
  );
  if (!key) return;
  const reading = { [key]: "", ...(key === "x" && { y: "" }), ...question.reading };
  const lists = { ...(key === "layer" && { layers: error.choices }), ...(key === "x" && { columns: error.choices }) };
  const request = (!question.reading[key] && requests[key]) || error.message;
  return { question: { ...question, ...lists, reading }, request };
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
