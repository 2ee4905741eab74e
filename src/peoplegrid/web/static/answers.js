// Showing answers: the card of the selected zone, and the table of all that were collected.

import { histogram, pyramid } from "./charts.js";
import { post } from "./server.js";
import { byId, caution, chance, element, groupName, people, say } from "./text.js";

const SHOWN = 1000; // rows of the table; a download has them all
const strong = (text) => element("strong", {}, text);

export function showVerdict({ grade, headline, advice, concerns }) {
  const box = Object.assign(byId("verdict"), { className: grade, hidden: false, open: grade === "fail" });
  const reasons = concerns.length ? concerns : ["No check can see people whom the enumerators missed."];
  box.querySelector("summary").append(strong(`${headline}. `), advice);
  box.querySelector("ul").append(...reasons.map((reason) => element("li", {}, reason)));
}

export async function showCard(row, { group, above }, info) {
  byId("welcome").hidden = Boolean(row);
  byId("answer").hidden = !row;
  if (!row) return;
  const zone = row.properties, known = zone.mean != null, settled = zone.mean > 0;
  say("answer-name", zone.id);
  say("estimate", known ? people(zone.mean) : "No estimate");
  say("who", known && groupName(group));
  const range = ["95% likely to be between ", strong(people(zone.q025)), " and ", strong(people(zone.q975))];
  say("range", ...(settled ? range : [known && "The map shows no settlement here."]));
  say("chance", ...(zone.p_above == null ? [] : [`Chance of more than ${people(above)}: `, strong(chance(zone.p_above))]));
  say("caution", caution(zone));
  const [drawn, bands] = await Promise.all([
    settled && post("api/draws", { features: row.geometry, group }),
    settled && info.bands.length && post("api/zones", { features: row.geometry, group: info.bands, geometry: false }),
  ]).finally(() => ["histogram", "pyramid"].forEach((id) => say(id))); // another zone's charts must not stay
  say("histogram", ...(drawn && drawn.draws[0][0] != null ? histogram(drawn.draws[0], zone, above) : []));
  say("pyramid", ...(bands ? pyramid(bands.features.map((feature) => feature.properties)) : []));
}

export function showTable(rows, current, { group, above }, { select, remove }) {
  byId("collected").hidden = !rows.length;
  const cut = rows.length > SHOWN ? ` (the first ${people(SHOWN)} are listed)` : "";
  say("count", `Estimated ${groupName(group)} in ${people(rows.length)} ${rows.length === 1 ? "area" : "areas"}${cut}`);
  say("chance-heading", above !== undefined && `Chance of more than ${people(above)}`);
  const lines = rows.slice(0, SHOWN).map((row) => {
    const zone = row.properties;
    const number = (text) => element("td", { className: "number" }, text);
    const drop = (event) => (event.stopPropagation(), remove(row));
    return element(
      "tr",
      { className: row === current ? "selected" : "", onclick: () => select(row) },
      element("td", {}, element("button", {}, zone.id)),
      number(people(zone.mean)),
      number(zone.mean == null ? "–" : `${people(zone.q025)} to ${people(zone.q975)}`),
      ...(above === undefined ? [] : [number(chance(zone.p_above))]),
      element("td", { className: "note" }, caution(zone)),
      element("td", { className: "number" }, element("button", { ariaLabel: `Remove ${zone.id}`, onclick: drop }, "×")),
    );
  });
  byId("rows").replaceChildren(...lines);
  byId("rows").querySelector(".selected")?.scrollIntoView({ block: "nearest" });
}
