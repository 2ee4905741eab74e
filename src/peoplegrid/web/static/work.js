// The page's state. `work` changes only through `commit`, which first has every question answered, so a row's number
// is always the answer to that row's own question under the settings in force.

import { asPart, isShared } from "./questions.js";
import { get, post } from "./server.js";
import { inStorage } from "./storage.js";
import { language } from "./text.js";

const UNDO_STEPS = 50;
const AT_ONCE = 4; // requests

/** @type {Work} */
export let work = { questions: [], settings: {}, made: 0 };
/** @type {Row[]} */
export let rows = [];
/** That of the date for which the rows are counted. @type {Info["verdict"] | undefined} */
export let verdict;
/** @type {Work[]} */
const history = [];
/** The last answer about each set of features. @type {WeakMap<object, {asked: string, removed: number[], zones: Zone[]}>} */
const answers = new WeakMap();
let runName = "";

/** @param {Question} question @param {Settings} settings @returns {Promise<Row[]>} */
async function rowsOf(question, settings) {
  // Names, and further removals that change no other row, are applied here, so they need no new answer.
  const part = { ...asPart(question), member_names: {} };
  const changesOthers = isShared(question) || question.mode === "buffer";
  const asked = JSON.stringify({ ...part, features: 0, without_members: changesOthers && question.removed, settings });
  const removed = new Set(question.removed);
  let answer = answers.get(question.features);
  if (answer?.asked !== asked || !answer.removed.every((number) => removed.has(number))) {
    const { features } = await post("api/collection", { parts: [part], ...settings, language });
    answer = { asked, removed: question.removed, zones: features };
    answers.set(question.features, answer);
  }
  return answer.zones
    .filter(({ properties }) => !removed.has(properties.members[0]))
    .map((zone) => {
      const { id, name, members, prefix } = zone.properties;
      const [given, ...others] = new Set(members.map((number) => question.renamed[number]));
      const isRenamed = given && !others.length;
      const ownName = isRenamed ? given : name || id.slice(id.startsWith(prefix) ? prefix.length : 0);
      return { question, zone, id, ownName, name: isRenamed ? prefix + given : name || id };
    });
}

/** Each question is answered alone, so its answer cannot know of the others' rows. @param {Row[]} answered */
async function withOverlaps(answered) {
  const features = answered.map(({ zone }) => ({ type: "Feature", geometry: zone.geometry }));
  const notes = await post(`api/overlaps?language=${language}`, { type: "FeatureCollection", features });
  return answered.map((row, index) => ({ ...row, overlap: notes[index] }));
}

/** @param {Work} next */
async function adopt(next) {
  const answered = [];
  for (let start = 0; start < next.questions.length; start += AT_ONCE) {
    const some = next.questions.slice(start, start + AT_ONCE);
    answered.push(...(await Promise.all(some.map((question) => rowsOf(question, next.settings)))));
  }
  const nextRows = answered.length > 1 ? await withOverlaps(answered.flat()) : answered.flat();
  const { year } = next.settings;
  if (year !== work.settings.year || (year && !verdict)) {
    verdict = (await get("api/info", { language, ...(year && { year: String(year) }) })).verdict;
  }
  [work, rows] = [next, nextRows];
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

/** Remove a question with all its rows. @param {string} key */
export const removeAll = (key) => commit({ questions: work.questions.filter((question) => question.key !== key) });

/** @param {Row} row */
export function remove({ question: { key }, zone: { properties } }) {
  const left = rows.filter(
    ({ question, id, zone }) => question.key === key && id !== properties.id && zone.properties.reached,
  );
  if (!left.length) return removeAll(key);
  return put({ ...left[0].question, removed: [...left[0].question.removed, ...properties.members] });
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
