// The map, with the outlines and names of what has been asked.

import { byId, element } from "./dom.js";
import { isShared } from "./questions.js";
import { tr } from "./text.js";

const BOUNDARY = { color: "#3d4a56", weight: 0.8, opacity: 0.8, fill: false };
const ZONE = { color: "#12395b", weight: 1.4, fill: false };
// Catchments that share out the land are told apart by their tints, so that dark lines are always boundaries.
const CATCHMENT = { color: "white", weight: 1.2, fillOpacity: 0.3 };
const TINTS = ["#e69f00", "#cc79a7", "#009e73", "#d55e00", "#7e57c2", "#c9b800", "#0072b2"];
const NOT_REACHED = { stroke: false, fill: false };
export const SELECTED = { color: "#d1105a", weight: 3, fill: false };
const HALO = { color: "white", weight: 6, fill: false }; // sets the selection off from any layer
const FINE = { smoothFactor: 0.3 }; // or a small circle is drawn as a polygon
const SITE = { radius: 4, color: "white", weight: 1.5, fillOpacity: 1, interactive: false };
const MOST_LABELS = 60;

export const map = L.map("map", {
  doubleClickZoom: false,
  zoomSnap: 0.25,
  maxZoom: 20,
  preferCanvas: true,
  zoomControl: false,
  attributionControl: false,
});
const selection = L.layerGroup();
const labels = L.layerGroup();

/** @typedef {{layer: L.GeoJSON, bounds: L.LatLngBounds, site?: L.LatLng, inside?: L.LatLng}} Outline */
/** The outlines of rows, kept so that a change to one row of thousands redraws only that one. @type {Map<Zone, Outline>} */
const outlines = new Map();
/** @type {(Outline & {name: string})[]} */
let boundaries = [];
/** The selected row comes first. @type {Row[]} */
let named = [];

/** @param {Zone} zone @param {L.PathOptions} style @returns {Outline} */
function outline(zone, style) {
  const pointToLayer = (/** @type {unknown} */ _, /** @type {L.LatLng} */ place) =>
    L.circleMarker(place, { radius: 5, interactive: false });
  const layer = L.geoJSON(zone, { interactive: false, style: { ...style, ...FINE }, pointToLayer });
  const bounds = layer.getBounds();
  if (!bounds.isValid() || zone.geometry?.type === "Point") return { layer, bounds };
  const { site_lon, site_lat, label_lon, label_lat } = zone.properties;
  const [site, inside] = [
    [site_lon, site_lat],
    [label_lon, label_lat],
  ].map(([lon, lat]) => {
    if (typeof lon !== "number" || typeof lat !== "number") return undefined;
    const turns = Math.round((bounds.getCenter().lng - lon) / 360); // across the antimeridian
    return L.latLng(lat, lon + 360 * turns);
  });
  if (site) layer.addLayer(L.circleMarker(site, { ...SITE, fillColor: style === SELECTED ? style.color : ZONE.color }));
  return { layer, bounds, site, inside };
}

/** @param {Row} row @param {number} index @returns {L.PathOptions} */
function styleOf({ question, zone }, index) {
  if (!zone.properties.reached) return NOT_REACHED;
  return isShared(question) ? { ...CATCHMENT, fillColor: TINTS[index % TINTS.length] } : ZONE;
}

/**
 * @param {Info} info
 * @param {(place: L.LatLng, named?: L.LatLng) => void} choose Called for a click, or for Enter at the centre. A name
 * can reach into a neighbour, so a click on one also gives a place inside the area that it names.
 */
export function openMap(info, choose) {
  const [west, south, east, north] = info.bounds;
  const bounds = L.latLngBounds([south, west], [north, east]);
  const showAll = () => map.fitBounds(bounds, { padding: [8, 8], animate: false });
  byId("whole-map").onclick = showAll;
  // The table takes its room from the bottom of the map, and what is shown stays where it is.
  new ResizeObserver(() => map.invalidateSize({ pan: false })).observe(byId("map"));
  showAll().setMinZoom(Math.max(0, Math.floor(map.getZoom()) - 2));
  L.control.zoom({ zoomInTitle: tr("Zoom in"), zoomOutTitle: tr("Zoom out") }).addTo(map);
  L.control.attribution({ prefix: "Leaflet" }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  map.addLayer(selection).addLayer(labels).on("moveend", showLabels);
  map.on("click", ({ latlng, originalEvent }) => {
    const isOn = (/** @type {L.Marker} */ label) =>
      label.getElement()?.contains(/** @type {Node} */ (originalEvent.target));
    const named = /** @type {L.Marker[]} */ (labels.getLayers()).find(isOn)?.getLatLng();
    if (originalEvent.detail < 2) choose(latlng, named); // a double click chooses once
  });
  // The cross is for the keyboard, and Leaflet also gives the map the focus on a click.
  const { classList } = byId("map");
  addEventListener("pointerdown", () => classList.add("pointed"), true);
  addEventListener("keydown", ({ key }) => key === "Enter" || classList.remove("pointed"), true);
  byId("map").addEventListener("keydown", ({ key, repeat, target }) => {
    const hasCross = target === byId("map") && !classList.contains("pointed");
    if (key === "Enter" && !repeat && hasCross) choose(map.getCenter());
  });
  return bounds;
}

/** @param {Zone[]} zones */
export function showBoundaries(zones) {
  for (const { layer } of boundaries) layer.remove();
  boundaries = zones.map((zone) => ({ ...outline(zone, BOUNDARY), name: zone.properties.name || zone.properties.id }));
  for (const { layer } of boundaries) layer.addTo(map);
  for (const layer of selection.getLayers()) /** @type {L.GeoJSON} */ (layer).bringToFront();
  showLabels();
}

/** @param {Row[]} rows @param {Row} [selected] */
export function showRows(rows, selected) {
  const wanted = new Set(rows.map((row) => row.zone));
  for (const [zone, { layer }] of outlines) {
    if (wanted.has(zone)) continue;
    layer.remove();
    outlines.delete(zone);
  }
  for (const [index, row] of rows.entries()) {
    if (outlines.has(row.zone)) continue;
    const made = outline(row.zone, styleOf(row, index));
    outlines.set(row.zone, made);
    made.layer.addTo(map);
    if (isShared(row.question))
      made.layer
        .getLayers()
        .find((part) => part instanceof L.Polygon)
        ?.bringToBack();
  }
  selection.clearLayers();
  if (selected) for (const style of [HALO, SELECTED]) selection.addLayer(outline(selected.zone, style).layer);
  named = (selected ? [selected, ...rows] : rows).filter((row) => row.zone.properties.reached);
  showLabels();
}

/** Name the rows in view, and then the boundaries, leaving out any name that would cover another. */
function showLabels() {
  const view = map.getBounds();
  const candidates = [
    ...named.map((row) => ({ name: row.ownName, shape: outlines.get(row.zone), kind: "label" })),
    ...boundaries.map((shape) => ({ name: shape.name, shape, kind: "label boundary" })),
  ];
  /** @type {L.Bounds[]} */
  const taken = [];
  labels.clearLayers();
  for (const { name, shape, kind } of candidates) {
    if (taken.length === MOST_LABELS) break;
    if (!shape?.bounds.isValid() || !view.intersects(shape.bounds)) continue;
    const place = shape.site ?? shape.inside ?? shape.bounds.getCenter();
    if (!view.contains(place)) continue;
    const centre = map.latLngToContainerPoint(place);
    const half = L.point(Math.min(80, 3.5 * name.length) + 12, 16);
    const box = L.bounds(centre.subtract(half), centre.add(half));
    if (taken.some((other) => other.intersects(box))) continue;
    taken.push(box);
    const className = place === shape.inside ? `${kind} inside` : kind;
    const icon = L.divIcon({ className, html: element("span", {}, name), iconSize: [0, 0] });
    labels.addLayer(L.marker(place, { icon, interactive: false, keyboard: false }));
  }
}

/** Fit the map to those of some rows that have an estimate. @param {Row[]} rows */
export function zoomTo(rows) {
  const all = L.latLngBounds([]);
  for (const { zone } of rows) {
    const bounds = outlines.get(zone)?.bounds;
    if (zone.properties.mean !== null && bounds?.isValid()) all.extend(bounds);
  }
  if (all.isValid())
    map.invalidateSize({ pan: false }).fitBounds(all, { padding: [24, 24], maxZoom: 13, animate: false });
}
