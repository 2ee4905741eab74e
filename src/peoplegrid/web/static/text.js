// Messages, numbers and dates in the page's language.

import { byId } from "./dom.js";

/** @typedef {Record<string, string | number>} Values */

export const language = document.documentElement.lang;

/** By English message, and then by plural category. @type {Record<string, Record<string, string>>} */
const MESSAGES = JSON.parse(byId("messages").textContent ?? "{}");
const PLURALS = new Intl.PluralRules(language);

/**
 * Translate a message and fill its braces. One that counts something comes with its plural, and `n` is the count.
 *
 * @param {string} singular
 * @param {[] | [Values] | [string, Values]} rest
 */
export function tr(singular, ...rest) {
  const [plural, values] = rest.length === 2 ? rest : [singular, rest[0] ?? {}];
  const message = values.n === 1 ? singular : plural;
  const forms = MESSAGES[message] ?? { other: message };
  return (forms[PLURALS.select(Number(values.n))] ?? forms.other).replace(/\{(\w+)\}/g, (_, name) => {
    const value = values[name];
    return typeof value === "number" ? decimal(value) : value;
  });
}

/** @param {Intl.NumberFormatOptions} options */
const format = (options) => new Intl.NumberFormat(language, options).format;
const whole = format({ maximumFractionDigits: 0 });
const tenths = format({ maximumFractionDigits: 1 });
export const decimal = format({ maximumFractionDigits: 6 });
export const short = format({ notation: "compact", maximumSignificantDigits: 4 });
export const percent = format({ style: "percent" });

const forFields = format({ maximumFractionDigits: 6, useGrouping: false });

/** A number for a field. A fourth decimal keeps 1.125 from being read back as ambiguous. @param {number} [value] */
export const typed = (value) => (value === undefined ? "" : forFields(value).replace(/[.,]\d{3}$/, "$&0"));

/** @param {number | null} value */
export const people = (value) => (value === null ? "–" : (value < 10 ? tenths : whole)(value));

/** @param {Summary} zone */
export const ends = ({ q025, q975 }) => ({ low: people(q025), high: people(q975) });

/** @param {Summary} zone */
export const interval = (zone) => tr("{low} to {high}", ends(zone));

/** @param {string} iso */
export function date(iso) {
  const [year, , day] = iso.split("-");
  const month = new Date(iso).toLocaleDateString(language, { month: "long", timeZone: "UTC" });
  const values = { day: Number(day), month, year };
  return values.day === 1 ? tr("1 {month} {year}", values) : tr("{day} {month} {year}", values);
}

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A finite number of draws never shows that something is certain. @param {number | null} [probability] */
export function chance(probability) {
  if (probability === null || probability === undefined) return "–";
  if (probability > 0.99) return tr("over 99%");
  return probability < 0.01 ? tr("under 1%") : percent(probability);
}

/** Whom a row counts, and when. @param {Summary} zone */
export function counted(zone) {
  const who = zone.counted ?? tr("people");
  return zone.date ? tr("{who}, {date}", { who, date: date(zone.date) }) : who;
}

/** What a reader must know before using a row's number. @param {Row} row */
export function remarks({ zone, overlap = "" }) {
  const own = zone.properties.remarks;
  const second = own.includes(overlap) ? "" : overlap;
  const said = own && second ? tr("{first}; {second}", { first: own, second }) : own || second;
  return {
    text: said && `${capital(said.replaceAll("`", ""))}.`,
    className: zone.properties.warns || overlap ? "warning" : "",
  };
}

/** Without case or accents. @param {string} text */
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
