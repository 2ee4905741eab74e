// Wording and elements. Users' text only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fill an element, and hide it when there is nothing to say. */
export function say(id, ...content) {
  byId(id).replaceChildren(...content.filter(Boolean));
  byId(id).hidden = !content.some(Boolean);
}

export function people(value) {
  if (value == null) return "–";
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

export const short = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });

/** A finite number of draws never shows that something is certain. */
export function chance(probability) {
  if (probability == null) return "–";
  return probability > 0.99 ? "over 99%" : probability < 0.01 ? "under 1%" : `${Math.round(100 * probability)}%`;
}

/** The parts of a band's name, such as f15_19 or m80plus. */
export function band(name) {
  const [, sex, first = "0", last] = name.match(/^([fm]?)(\d+)?(?:_(\d+))?/);
  return { sex, first: Number(first), ages: last === undefined ? `${first}+` : first === last ? first : `${first}–${last}` };
}

let counted = "people";

/** Make the page speak of households, for a run that counts no people. */
export function speakOf(noun) {
  counted = noun;
  for (const word of document.querySelectorAll(".counted")) word.textContent = noun;
  byId("threshold").placeholder = noun;
}

export function groupName(group) {
  if (!group) return counted;
  if (group.toLowerCase() === "households") return "households";
  const under = group.match(/^under(\d+)$/);
  if (under) return `${under[1] <= 18 ? "children" : "people"} under ${under[1]}`;
  if (!/^[fm]?(\d+(_\d+|plus))?$/.test(group)) return `people in ${group}`;
  const { sex, ages } = band(group);
  return { f: "females", m: "males", "": "people" }[sex] + (ages === "0+" ? "" : ` aged ${ages}`);
}

/** What a reader must know before using a zone's number. */
export function caution({ note, extrapolated_share: share, mean, off_map: offMap }) {
  const unlike = share >= 0.1 && `${Math.round(100 * share)}% of its ${counted} live in places unlike any that were surveyed`;
  const missed = offMap >= Math.max(1, 0.1 * mean) && `about ${people(offMap)} are expected off the settlement map`;
  const said = [note, missed, unlike].filter(Boolean).join("; ");
  return said && `${said[0].toUpperCase()}${said.slice(1)}.`;
}
