// A question: how it is made, what the API is asked for it, and how it is told to the user.

import { post } from "./server.js";
import { folded, tr } from "./text.js";

/** @typedef {import("./server.js").Refusal} Refusal */

/** The files that each way of finding travel times takes. @type {Partial<Record<Mode, Attachment[]>>} */
export const TRAVEL = { friction: ["friction"], land_cover: ["land_cover", "speeds", "roads"] };

/** Starts a choice of `within` that names the run's own zones. */
export const RUN = "run:";

/** @param {Pick<Question, "key" | "kind" | "source" | "features"> & Partial<Question>} own @returns {Question} */
export const newQuestion = (own) => ({
  mode: "own",
  attached: {},
  reading: {},
  where: {},
  removed: [],
  renamed: {},
  ...own,
});

/** Whether its rows share out the land, so that removing one changes the others. @param {Question} question */
export const isShared = ({ mode }) => mode === "nearest" || mode in TRAVEL;

/** A polygon is never counted as the catchment of its centre. @param {Question} question @returns {Mode[]} */
export const modesOf = ({ points }) =>
  points ? ["own", "buffer", "nearest", "friction", "land_cover"] : ["own", "buffer"];

/** A district's subtotal is its people only if catchments stay inside it, so that is never left open. @param {Question} question */
export const needsWithin = (question) => isShared(question) && question.id?.[1] !== undefined && !question.within;

/** @param {Question} question */
export const awaitsWithin = (question) =>
  needsWithin(question) || (isShared(question) && question.within === "file" && !question.attached.within);

/** Keep catchments inside the run's zones that are named like the larger area, if it has any. @param {Question} question @param {Info} info */
export function withUsualWithin(question, { boundaries }) {
  const key = needsWithin(question) && boundaries.find((one) => folded(one) === folded(question.id?.at(-2) ?? ""));
  return key ? { ...question, within: RUN + key } : question;
}

/** What the user has yet to choose before it can be answered, if anything. @param {Question} question */
export function lacking(question) {
  const { mode, attached, reading, where } = question;
  if (Boolean(reading.x) !== Boolean(reading.y)) return tr("Choose both columns of coordinates.");
  if (Object.values(where).some((kept) => kept?.length === 0)) return tr("Tick the values of the rows to keep.");
  if (TRAVEL[mode]?.some((name) => name !== "roads" && !attached[name])) {
    return tr("Choose the files for travel times, or drop them on the page.");
  }
  return awaitsWithin(question) ? tr("Choose the areas that catchments stay inside.") : "";
}

/** @param {Question} question */
const readingOf = ({ reading }) => Object.fromEntries(Object.entries(reading).filter(([, value]) => value));

/** The question as a part of /api/collection. Only the fields of its own mode are sent. @param {Question} question */
export function asPart(question) {
  const { features, mode, metres, minutes, attached, id, name, where, removed, renamed } = question;
  const within = isShared(question) ? question.within : undefined;
  const files = TRAVEL[mode];
  return {
    ...readingOf(question),
    ...Object.fromEntries((files ?? []).map((name) => [name, attached[name]])),
    features,
    id,
    name,
    apart: true,
    where: Object.fromEntries(Object.entries(where).filter(([, kept]) => kept)),
    without_members: removed,
    member_names: renamed,
    within: within === "file" ? attached.within : undefined,
    boundaries: within?.startsWith(RUN) ? within.slice(RUN.length) : undefined,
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
  /** @type {{columns: string[], name: string | null, points: boolean, values: Question["values"]}} */
  const { name, ...found } = await post("api/file", { features: question.features, ...readingOf(question) });
  const keepsId = question.id?.every((column) => found.columns.includes(column));
  const read = { ...question, ...found, id: keepsId ? question.id : name ? [name] : undefined };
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
export function methodOf(question) {
  const { mode, metres = 0, minutes, points, kind } = question;
  const km = metres / 1000;
  if (mode === "buffer" && km) return tr("within {km} km", { km });
  if (!isShared(question)) return points || kind === "point" ? tr("in its own cell") : tr("inside the shape");
  const byTravel = minutes ? tr("nearest, up to {n} min", { n: minutes }) : tr("nearest by travel time");
  const byDistance = km ? tr("nearest, up to {km} km", { km }) : tr("nearest in a straight line");
  const method = mode in TRAVEL ? byTravel : byDistance;
  const { within, boundaries } = asPart(question);
  const name = boundaries ?? within?.filename;
  return name ? tr("{method}, inside the areas of “{name}”", { method, name }) : method;
}
