// Calls to the API.

import { element } from "./dom.js";
import { language, tr } from "./text.js";

/** The server's own message, with what it offers in place of what was asked. */
export class Refusal extends Error {
  /**
   * @param {{detail?: string, id?: string[], file?: string, needs?: Reading, choices?: string[]}} answer
   * @param {number} status
   */
  constructor({ detail, id, file, needs, choices }, status) {
    super(detail ?? tr("The server failed ({status}).", { status }));
    this.id = id;
    this.file = file;
    this.needs = needs;
    this.choices = choices;
  }
}

/** @param {string} path @param {object} [content] Sent as JSON. */
async function call(path, content) {
  const headers = { "Accept-Language": language, "Content-Type": "application/json" };
  const request = content ? { method: "POST", headers, body: JSON.stringify(content) } : { headers };
  const response = await fetch(path, request).catch(() => {
    throw new Error(tr("The server does not answer. Your work is kept: try again once it is running."));
  });
  if (!response.ok) throw new Refusal(await response.json().catch(() => ({})), response.status);
  return response;
}

/** @param {string} path @param {Record<string, string>} [query] */
export const get = async (path, query) => (await call(`${path}?${new URLSearchParams(query)}`)).json();

/** @param {string} path @param {object} content */
export const post = async (path, content) => (await call(path, content)).json();

/** @param {string} path @param {object} content @param {string} filename */
export async function download(path, content, filename) {
  const href = URL.createObjectURL(await (await call(path, content)).blob());
  element("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
