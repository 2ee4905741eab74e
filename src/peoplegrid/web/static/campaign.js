// What a download adds for a campaign: supplies, each for a group of its own, and whole numbers.

import { byId, control, offer } from "./dom.js";
import { FieldError, number } from "./numbers.js";
import { inStorage } from "./storage.js";
import { tr } from "./text.js";

const EVERYONE = "all";
const FIELDS = ["item", "served", "for"];
/** The words for each group that a supply can be for. @type {Record<string, string>} */
let groups = {};

const lines = () => [...byId("supplies").children].map((_, line) => FIELDS.map((name) => `${name}-${line}`));
const isBlank = (/** @type {string[]} */ [item, served]) => !(control(item).value.trim() || control(served).value);

/** @param {string[]} typed A value for each of the fields. */
function addLine(typed) {
  const line = /** @type {HTMLTemplateElement} */ (byId("supply")).content.cloneNode(true);
  byId("supplies").append(line);
  const ids = lines()[lines().length - 1];
  for (const [index, field] of byId("supplies").querySelectorAll(":scope > :last-child :is(input, select)").entries()) {
    field.id = ids[index];
  }
  offer(ids[2], Object.entries(groups));
  for (const [index, id] of ids.entries()) control(id).value = typed[index];
  return ids;
}

/** The fields are kept as they are typed, so they outlast a reload and a change of language. @param {Info} info */
export async function openCampaign(info) {
  const key = `${info.name}/campaign`;
  /** @type {{typed: string[][], whole: boolean, groups: Record<string, string>} | undefined} */
  const saved = await inStorage("readonly", (store) => store.get(key));
  const known = { [EVERYONE]: tr("people"), ...info.offered_groups };
  groups = { ...known, ...saved?.groups, ...known };
  for (const typed of saved?.typed.length ? saved.typed : [["", "", EVERYONE]]) addLine(typed);
  control("whole").checked = saved?.whole ?? false;
  byId("another").onclick = () => control(addLine(["", "", EVERYONE])[0]).focus();
  byId("actions").oninput = () => {
    const filled = lines().filter((ids) => !isBlank(ids));
    const typed = filled.map((ids) => ids.map((id) => control(id).value));
    inStorage("readwrite", (store) => store.put({ typed, whole: control("whole").checked, groups }, key));
  };
}

let followed = "";

/** Blank lines are for those whom the table counts. A filled line keeps its group. @param {Summary} zone */
export function followGroup({ group = EVERYONE, counted }) {
  if (!counted) group = EVERYONE;
  if (group === followed) return;
  followed = group;
  groups[group] = counted ?? groups[group];
  for (const ids of lines()) {
    const chosen = isBlank(ids) ? group : control(ids[2]).value;
    offer(ids[2], Object.entries(groups));
    control(ids[2]).value = chosen;
  }
}

/** The options of a download, which counts the table's group and those of the supplies. @param {Settings} settings */
export function readCampaign({ group = EVERYONE }) {
  const filled = lines().filter((ids) => !isBlank(ids));
  const asked = [...new Set([group, ...filled.map((ids) => control(ids[2]).value)])];
  asked.sort((one, other) => Number(other === EVERYONE) - Number(one === EVERYONE));
  /** @type {Record<string, number>} */
  const supplies = {};
  for (const [item, served, whom] of filled) {
    const name = control(item).value.trim();
    if (!/^[\p{L}\d][^:=]{0,59}$/u.test(name)) {
      throw new FieldError(item, tr("give a name of up to 60 characters, with no colon or equals sign."));
    }
    const key = asked.length > 1 ? `${name}:${control(whom).value}` : name;
    if (Object.hasOwn(supplies, key)) throw new FieldError(item, tr("{name} is listed twice.", { name }));
    supplies[key] = number(served, { least: 0.001, most: 1e6 });
  }
  return { whole: control("whole").checked, supplies, ...(asked.length > 1 && { group: asked }) };
}
