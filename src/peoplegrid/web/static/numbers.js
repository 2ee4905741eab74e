// Reading typed numbers. One that could mean two things is refused.

import { control } from "./dom.js";
import { language, tr, typed } from "./text.js";

const THOUSANDS = new Intl.NumberFormat(language).formatToParts(10_000).find((part) => part.type === "group")?.value;

/** A mistake in one field. */
export class FieldError extends Error {
  /** @param {string} id @param {string} problem */
  constructor(id, problem) {
    const field = control(id).ariaLabel ?? control(id).labels?.[0].textContent?.trim() ?? "";
    super(tr("{field}: {problem}", { field, problem }));
    this.field = id;
  }
}

/**
 * A field's number, or undefined if it is empty.
 *
 * A point and a comma both serve as the decimal mark, except where they could stand between thousands, as in 5.000.
 * That is accepted only for a whole number with the language's own mark, or where `most` rules out the thousands.
 *
 * @param {string} id
 * @param {{least: number, most: number, whole?: boolean}} allowed
 */
export function optionalNumber(id, { least, most, whole = false }) {
  const text = control(id).value.trim().replace("−", "-");
  if (!text) return undefined;
  const isAllowed = (/** @type {number} */ value) =>
    value >= least && value <= most && (!whole || Number.isInteger(value));
  let digits = text.replace(",", ".");
  const mark = text.match(/^-?[1-9]\d{0,2}([.,\s])\d{3}(\1\d{3})*$/)?.[1];
  if (mark && (/\s/.test(mark) || (whole && mark === THOUSANDS))) {
    digits = text.replaceAll(mark, "");
  } else if (mark && (whole || most >= 1000)) {
    const readings = [Number(digits), Number(text.replaceAll(mark, ""))].filter(isAllowed).map(typed);
    const values = { text, readings: new Intl.ListFormat(language, { type: "disjunction" }).format(readings) };
    if (readings.length) throw new FieldError(id, tr("{text} can be read in two ways. Write {readings}.", values));
  }
  const value = /^-?(\d+\.?\d*|\.\d+)$/.test(digits) ? Number(digits) : Number.NaN;
  if (isAllowed(value)) return value;
  const ends = { least, most };
  throw new FieldError(
    id,
    whole ? tr("give a whole number from {least} to {most}.", ends) : tr("give a number from {least} to {most}.", ends),
  );
}

/** @param {string} id @param {Parameters<typeof optionalNumber>[1]} allowed */
export function number(id, allowed) {
  const value = optionalNumber(id, allowed);
  if (value === undefined) throw new FieldError(id, tr("give a number."));
  return value;
}

/** The metres of a field in km. @param {string} id @param {number} least */
export const metres = (id, least) => Math.round(number(id, { least, most: 2000 }) * 1e6) / 1e3;
