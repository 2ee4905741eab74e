// Running the user's actions one after another, and saying what came of them.

import { byId, say } from "./dom.js";
import { FieldError } from "./numbers.js";

const STATUS_MS = 6000;
/** Why some fields and the numbers disagree. Each stays on show until it is mended. @type {{card?: Error, settings?: Error}} */
export const faults = {};
let waiting = 0;
let queue = Promise.resolve();
let statusTimer = 0;
let whenDone = () => {};

/** @param {() => void} show Called whenever no step is left. */
export function openTurns(show) {
  whenDone = show;
  byId("error").onclick = () => showError();
}

/** Run steps one after another, so that a slow answer never overwrites a newer one. @param {() => unknown} step */
export function inTurn(step) {
  waiting++;
  document.body.dataset.busy = "true";
  queue = queue
    .then(async () => {
      showError();
      await step();
      showError();
    })
    .catch(showError)
    .finally(() => {
      if (--waiting) return;
      whenDone();
      document.body.dataset.busy = "false";
    });
}

/**
 * Do something whose failure leaves some fields at odds with the numbers.
 *
 * @param {keyof typeof faults} fields
 * @param {() => Promise<unknown>} step
 */
export async function applying(fields, step) {
  faults[fields] = undefined;
  await step().catch((error) => {
    faults[fields] = error;
    throw error;
  });
}

/**
 * Read fields at the moment of an action, though its step may have to wait. A mistake is raised where it is awaited.
 *
 * @template T
 * @param {() => Promise<T>} read
 */
export function readNow(read) {
  const result = read();
  result.catch(() => {});
  return result;
}

/** Show the faults that stand, and the error of the last step if it had one. @param {Error} [last] */
export function showError(last) {
  const errors = [...new Set([faults.settings, faults.card, last])].filter((error) => error !== undefined);
  say("error", [...new Set(errors.map(({ message }) => message.replaceAll("`", "")))].join(" "));
  for (const field of document.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  for (const error of errors.filter((one) => one instanceof FieldError)) {
    byId(error.field).ariaInvalid = "true";
    byId(error.field).closest("details")?.setAttribute("open", "");
  }
}

/** @param {string} text */
export function tell(text) {
  say("status", text);
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => say("status"), STATUS_MS);
}
