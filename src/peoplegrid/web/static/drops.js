// What a dropped file is for: areas of its own, or the catchments of a file of facilities.

import { awaitsWithin } from "./questions.js";
import { post } from "./server.js";
import { tr } from "./text.js";

/** Facilities come before the files that their catchments need. */
const ORDER = ["points", "raster", "speeds", "lines", "polygons"];

/** @param {Attached} features */
async function kindOf(features) {
  if (/\.tiff?$/i.test(features.filename)) return "raster";
  try {
    const { points, lines } = await post("api/file", { features });
    return points ? "points" : lines ? "lines" : "polygons";
  } catch (error) {
    // Any other file that cannot be read is added as areas, whose card then says why.
    const columns = /** @type {import("./server.js").Refusal} */ (error).choices ?? [];
    return columns.some((name) => name.trim().toLowerCase() === "speed") ? "speeds" : "points";
  }
}

/** The files with their kinds, in the order in which to take them. @param {Attached[]} files */
export async function sorted(files) {
  const known = await Promise.all(files.map(async (file) => ({ file, kind: await kindOf(file) })));
  return known.sort((one, other) => ORDER.indexOf(one.kind) - ORDER.indexOf(other.kind));
}

/**
 * The facilities' question with a file in its place, or nothing if the file holds areas of its own.
 *
 * @param {Question | undefined} question
 * @param {{file: Attached, kind: string}} dropped
 * @param {boolean} isWithOthers It came together with files for travel.
 * @returns {Question | undefined}
 */
export function withDropped(question, { file, kind }, isWithOthers) {
  if (!question) {
    if (kind !== "raster" && kind !== "speeds") return;
    throw new Error(tr("{name} is for travel times. Add the file of facilities first.", { name: file.filename }));
  }
  const given = (/** @type {Attachment} */ name, /** @type {Partial<Question>} */ change) => ({
    ...question,
    ...change,
    attached: { ...question.attached, [name]: file },
  });
  const isFriction = question.mode === "friction" || /friction/i.test(file.filename);
  if (kind === "raster" && isFriction) return given("friction", { mode: "friction" });
  if (kind === "raster") return given("land_cover", { mode: "land_cover" });
  if (kind === "speeds") return given("speeds", { mode: "land_cover" });
  if (kind === "lines" && question.mode === "land_cover") return given("roads", {});
  if (kind === "polygons" && (isWithOthers || awaitsWithin(question))) return given("within", { within: "file" });
}
