// The run's total and verdict, and the card of the selected row.

import { histogram, pyramid } from "./charts.js";
import { byId, element, say } from "./dom.js";
import { showEditor } from "./editor.js";
import { sourceOf } from "./questions.js";
import { post } from "./server.js";
import { capital, chance, counted, date, ends, people, remarks, tr } from "./text.js";

/** @param {string} text */
const strong = (text) => element("strong", {}, text);

/** @param {Info} info */
export function showRun({ about, total, date: mapDate }) {
  document.title = about.title;
  say("name", about.title);
  say("about", [about.publisher, about.licence, about.contact].filter(Boolean).join(" · "));
  say("total", tr("{count} people", { count: people(total.mean) }));
  say("total-date", mapDate && `· ${date(mapDate)}`);
  say("total-range", tr("95% interval: {low} to {high}", ends(total)));
}

/** @param {Info["verdict"]} verdict */
export function showVerdict({ grade, headline, advice, concerns }) {
  Object.assign(
    byId("verdict"),
    { className: grade, hidden: false },
    grade === "fail" && byId("verdict").hidden && { open: true },
  );
  const reasons = concerns.length ? concerns : [tr("No check can see people whom the enumerators missed.")];
  say("verdict-headline", strong(`${headline}. `), advice);
  say("verdict-reasons", ...reasons.map((reason) => element("li", {}, reason)));
}

/** The zone whose charts are shown or on their way. @type {Zone | undefined} */
let charted;

/**
 * A draft is a question without an answer. Its card has fields and no numbers.
 *
 * @param {Row | undefined} selected
 * @param {Question | undefined} draft
 * @param {Settings} settings
 * @param {Info} info
 */
export function showCard(selected, draft, settings, info) {
  const row = draft ? undefined : selected;
  const question = draft ?? row?.question;
  byId("welcome").hidden = Boolean(question);
  byId("card").hidden = !question;
  byId("figure").hidden = !row;
  if (question) showEditor(question, row, info);
  say("answer-name", row?.name ?? (question && sourceOf(question)));
  for (const id of ["range", "chance", "caution"]) say(id);
  if (row) showFigures(row, settings);
  if (charted === row?.zone) return;
  charted = row?.zone;
  for (const id of ["histogram", "pyramid"]) say(id);
  if (charted?.properties.mean) {
    showCharts(charted, settings, info).catch(() => {
      charted = undefined; // the numbers stand without them, and they are tried again with the next step
    });
  }
}

/** @param {Row} row @param {Settings} settings */
function showFigures(row, { above }) {
  const zone = row.zone.properties;
  const { text, className } = remarks(row);
  say("estimate", zone.mean === null ? tr("No estimate") : people(zone.mean));
  say("who", zone.mean !== null && capital(counted(zone)));
  say("caution", text);
  byId("caution").className = className;
  if (zone.mean === null) return;
  say("range", tr("95% interval: {low} to {high}", ends(zone)));
  if (above === undefined) return;
  say("chance", tr("Chance of more than {n}:", { n: above }), " ", strong(chance(zone.p_above)));
}

/** @param {Zone} zone @param {Settings} settings @param {Info} info */
async function showCharts(zone, { group, year, above }, { bands }) {
  const asked = { features: zone.geometry, year };
  const [drawn, byBand] = await Promise.all([
    post("api/draws", { ...asked, group }),
    bands.length && post("api/zones", { ...asked, group: bands, geometry: false }),
  ]);
  if (zone !== charted || drawn.draws[0][0] === null) return;
  say("histogram", ...histogram(drawn.draws[0], zone.properties, above));
  if (byBand) say("pyramid", ...pyramid(byBand.features.map((/** @type {Zone} */ band) => band.properties)));
}
