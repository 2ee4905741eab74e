// The run's layers and boundaries, and the legend that chooses among them.

import { byId, control, element, offer, say } from "./dom.js";
import { map, showBoundaries } from "./map.js";
import { get } from "./server.js";
import { decimal, tr } from "./text.js";

/** @param {Info} info @param {L.LatLngBounds} bounds */
export function openLegend(info, bounds) {
  const cells = L.layerGroup().addTo(map);
  const pane = map.createPane("cells");
  const show = (/** @type {Layer} */ layer) => {
    const url = `tiles/${encodeURIComponent(layer.name)}/{z}/{x}/{y}.png`;
    cells.clearLayers().addLayer(L.tileLayer(url, { bounds, maxZoom: 20, pane: "cells" }));
    showScale(layer, info);
  };
  for (const layer of info.layers) {
    const choice = document.createElement("input");
    Object.assign(choice, { type: "radio", name: "shown", checked: layer === info.layers[0] });
    choice.onchange = () => show(layer);
    byId("layers").append(element("label", {}, choice, element("span", {}, layer.title)));
  }
  show(info.layers[0]);

  if (info.base_map) {
    const attribution = element("span", {}, info.base_map.credit).innerHTML;
    const base = L.tileLayer(info.base_map.url, { maxZoom: 20, attribution });
    byId("base-field").hidden = false;
    byId("base").onchange = () => {
      if (pane.classList.toggle("faint", control("base").checked)) base.addTo(map);
      else base.remove();
    };
  }
  byId("boundaries-field").hidden = !info.boundaries.length;
  offer("boundaries", [...info.boundaries.map((key) => [key]), ["", tr("none")]]);
  const metres = Number(info.cell_metres.toPrecision(2));
  const side = metres < 1000 ? `${decimal(metres)}\u00a0m` : `${decimal(metres / 1000)}\u00a0km`;
  const hasSquares = info.layers.some(({ name }) => name === "off_map");
  const squares = hasSquares && tr("Large squares are people expected outside mapped settlements.");
  say("legend-note", tr("Cells are about {side} across.", { side }), " ", squares);
}

/** @param {Layer} layer @param {Info} info */
function showScale({ name, unit, breaks, colours }, info) {
  const ends = breaks.map((value) => decimal(value));
  const labels = colours.map((_, index) => {
    const [low, high] = [ends[index - 1], ends[index]];
    if (!low) return tr("up to {high}", { high });
    return high ? tr("{low} to {high}", { low, high }) : tr("over {low}", { low });
  });
  if (name === "uncertainty") {
    labels[0] += ` (${tr("surer")})`;
    labels[labels.length - 1] += ` (${tr("less sure")})`;
  }
  const key = (/** @type {string} */ colour, /** @type {string} */ label) => {
    const swatch = element("i", {});
    swatch.style.background = colour;
    return element("li", {}, swatch, label);
  };
  say("unit", unit);
  say(
    "scale",
    ...colours.map((colour, index) => key(colour, labels[index])).reverse(),
    key(info.unsettled_colour, name === "uncertainty" ? tr("no settlement") : tr("none expected")),
    key("var(--unmapped)", tr("not mapped")),
  );
}

export async function showChosenBoundaries() {
  const key = control("boundaries").value;
  showBoundaries(key ? (await get(`api/boundaries/${encodeURIComponent(key)}`)).features : []);
}
