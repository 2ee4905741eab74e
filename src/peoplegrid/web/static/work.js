// The page's state. `work` changes only through `commit`, which first has every question answered, so a row's number
// is always the answer to that row's own question under the settings in force.

import { asPart, isShared } from "./questions.js";
import { post } from "./server.js";
import { language } from "./text.js";

const UNDO_STEPS = 50;
const AT_ONCE = 4; // requests

/** @type {Work} */
export let work = { questions: [], settings: {}, made: 0 };
/** @type {Row[]} */
export let rows = [];
/** @type {Work[]} */
const history = [];
/** Each set of features' last answer, and what was asked. @type {WeakMap<object, {asked: string, zones: Zone[]}>} */
const answers = new WeakMap();
let runName = "";

/** @param {Question} question @param {Settings} settings @returns {Promise<Row[]>} */
async function rowsOf(question, settings) {
  // Names, and removals that change no other row, are applied here, so they need no new answer.
  const part = { ...asPart(question), names: {}, without: isShared(question) ? question.without : [] };
  const asked = JSON.stringify({ ...part, features: null, settings });
  let answer = answers.get(question.features);
  if (answer?.asked !== asked) {
    const { features } = await post("api/collection", { parts: [part], ...settings, subtotals: false, language });
    answer = { asked, zones: features };
    answers.set(question.features, answer);
  }
  const removed = new Set(question.without);
  const names = new Map(Object.entries(question.names));
  return answer.zones
    .map((zone) => ({
      question,
      zone,
      id: zone.properties.id,
      name: names.get(zone.properties.id) ?? zone.properties.id,
    }))
    .filter((row) => !removed.has(row.id));
}

/** @param {Work} next */
async function adopt(next) {
  const answered = [];
  for (let start = 0; start < next.questions.length; start += AT_ONCE) {
    const some = next.questions.slice(start, start + AT_ONCE);
    answered.push(...(await Promise.all(some.map((question) => rowsOf(question, next.settings)))));
  }
  work = next;
  rows = answered.flat();
  await inStorage("readwrite", (store) => store.put(work, runName));
}

/** Make a change. If the server refuses it or is away, nothing changes. @param {Partial<Work>} change */
export async function commit(change) {
  const before = work;
  await adopt({ ...work, ...change });
  history.push(before);
  if (history.length > UNDO_STEPS) history.shift();
}

/** Add a question, or put it in the place of the one with its key. @param {Question} question @param {number} made */
export function put(question, made = work.made) {
  const at = work.questions.findIndex(({ key }) => key === question.key);
  return commit({ questions: at < 0 ? [...work.questions, question] : work.questions.with(at, question), made });
}

/** @param {Row} row */
export function remove({ question: { key }, id }) {
  const left = rows.filter((row) => row.question.key === key && row.id !== id && row.zone.properties.reached);
  if (!left.length) return commit({ questions: work.questions.filter((question) => question.key !== key) });
  return put({ ...left[0].question, without: [...left[0].question.without, id] });
}

export const canUndo = () => history.length > 0;

export async function undo() {
  if (!canUndo()) return;
  await adopt(history[history.length - 1]);
  history.pop();
}

/** Ask again what was asked before the page was left. Answers are not kept: the run may be new. @param {string} name */
export async function restore(name) {
  runName = name;
  work = (await inStorage("readonly", (store) => store.get(runName))) ?? work;
  await adopt(work);
}

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/** Whether the last attempt to use the browser's storage worked. It may be full or turned off. */
export let isSaved = true;

/**
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest} use
 * @returns {Promise<Work | undefined>}
 */
async function inStorage(mode, use) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("peoplegrid");
    opening.onupgradeneeded = () => opening.result.createObjectStore("work");
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = reject;
  });
  try {
    const transaction = (await database).transaction("work", mode);
    const request = use(transaction.objectStore("work"));
    await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
    isSaved = true;
    return request.result;
  } catch {
    isSaved = false;
  }
}
