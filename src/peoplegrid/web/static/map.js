// The map, with the outlines and names of what has been asked.

import { byId, control, element } from "./dom.js";
import { tr } from "./text.js";

const BOUNDARY = { color: "#55636f", weight: 0.7, opacity: 0.7, fill: false };
const ZONE = { color: "#12395b", weight: 1.4, fill: false };
const SELECTED = { color: "#d1105a", weight: 3, fill: false };
const HALO = { color: "white", weight: 6, fill: false }; // sets the selection off from any layer
const FINE = { smoothFactor: 0.3 }; // or a small circle is drawn as a polygon
const SITE = { radius: 4, color: "white", weight: 1.5, fillOpacity: 1, interactive: false };
const MOST_LABELS = 60;
const SMALL = 45; // pixels of height
const NEAR = 9; // pixels within which a click is on a corner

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

/** @typedef {{layer: L.GeoJSON, bounds: L.LatLngBounds, site?: L.LatLng}} Outline */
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
  const { site_lon: lon, site_lat: lat } = zone.properties;
  const isCatchment = bounds.isValid() && zone.geometry?.type !== "Point";
  if (typeof lon !== "number" || typeof lat !== "number" || !isCatchment) return { layer, bounds };
  const turns = Math.round((bounds.getCenter().lng - lon) / 360); // across the antimeridian
  const site = L.latLng(lat, lon + 360 * turns);
  layer.addLayer(L.circleMarker(site, { ...SITE, fillColor: style.color }));
  return { layer, bounds, site };
}

/**
 * @param {Info} info
 * @param {(place: L.LatLng) => void} choose Called for a click, or for Enter at the centre.
 */
export function openMap(info, choose) {
  const [west, south, east, north] = info.bounds;
  const bounds = L.latLngBounds([south, west], [north, east]);
  map.fitBounds(bounds, { padding: [8, 8] }).setMinZoom(Math.max(0, Math.floor(map.getZoom()) - 2));
  L.control.zoom({ zoomInTitle: tr("Zoom in"), zoomOutTitle: tr("Zoom out") }).addTo(map);
  L.control.attribution({ prefix: "Leaflet" }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  map.addLayer(selection).addLayer(labels).on("moveend", showLabels);
  map.on("click", ({ latlng, originalEvent }) => {
    if (originalEvent.detail < 2) choose(latlng); // a double click chooses once
  });
  // The cross is for the keyboard, and Leaflet also gives the map the focus on a click.
  for (const name of ["pointerdown", "keydown"]) {
    addEventListener(name, () => byId("map").classList.toggle("pointed", name === "pointerdown"), true);
  }
  byId("map").addEventListener("keydown", ({ key, repeat, target }) => {
    if (key === "Enter" && !repeat && target === byId("map")) choose(map.getCenter());
  });
  return bounds;
}

/** @param {Zone[]} zones */
export function showBoundaries(zones) {
  for (const { layer } of boundaries) layer.remove();
  boundaries = zones.map((zone) => ({ ...outline(zone, BOUNDARY), name: zone.properties.id }));
  for (const { layer } of boundaries) layer.addTo(map).bringToBack();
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
  for (const zone of wanted) {
    if (outlines.has(zone)) continue;
    const made = outline(zone, ZONE);
    outlines.set(zone, made);
    made.layer.addTo(map);
  }
  selection.clearLayers();
  if (selected) for (const style of [HALO, SELECTED]) selection.addLayer(outline(selected.zone, style).layer);
  named = (selected ? [selected, ...rows] : rows).filter((row) => row.zone.properties.reached);
  showLabels();
}

/** A shape's own point or its middle, or its top if a name would hide it. @param {Outline} shape */
function labelPlace({ layer, bounds, site }) {
  const [top, bottom] = [bounds.getNorthWest(), bounds.getSouthEast()].map((corner) =>
    map.latLngToContainerPoint(corner),
  );
  const [drawn] = layer.getLayers();
  if (drawn instanceof L.Polygon && bottom.y - top.y > SMALL) return site ?? drawn.getCenter();
  return L.latLng(bounds.getNorth(), bounds.getCenter().lng);
}

/** Without the larger area, which the map shows by place. @param {Row} row */
const shortName = ({ name, question }) => (question.id?.[1] ? name.replace(/^.* \/ /, "") : name);

/** Name the rows in view, and then the boundaries, leaving out any name that would cover another. */
function showLabels() {
  const view = map.getBounds();
  const candidates = [
    ...named.map((row) => ({ name: shortName(row), shape: outlines.get(row.zone), kind: "label" })),
    ...boundaries.map((shape) => ({ name: shape.name, shape, kind: "label boundary" })),
  ];
  /** @type {L.Bounds[]} */
  const taken = [];
  labels.clearLayers();
  for (const { name, shape, kind } of candidates) {
    if (taken.length === MOST_LABELS) break;
    if (!shape?.bounds.isValid() || !view.intersects(shape.bounds)) continue;
    const place = labelPlace(shape);
    if (!view.contains(place)) continue;
    const centre = map.latLngToContainerPoint(place);
    const half = L.point(Math.min(80, 3.5 * name.length) + 12, 16);
    const box = L.bounds(centre.subtract(half), centre.add(half));
    if (taken.some((other) => other.intersects(box))) continue;
    taken.push(box);
    const icon = L.divIcon({ className: kind, html: element("span", {}, name), iconSize: [0, 0] });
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
  if (all.isValid()) map.fitBounds(all, { padding: [24, 24], maxZoom: 13, animate: false });
}

/** An outline being drawn. It stays until `clear` is called. @param {() => void} finish */
export function openSketch(finish) {
  const line = L.polyline([], { ...SELECTED, dashArray: "5 6", interactive: false }).addTo(map);
  const dots = L.layerGroup().addTo(map);
  /** @type {L.LatLng[]} */
  let corners = [];
  const set = (/** @type {L.LatLng[]} */ next) => {
    corners = next;
    line.setLatLngs(corners);
    dots.clearLayers();
    const style = { ...SELECTED, radius: 4, fill: true, fillOpacity: 1, interactive: false };
    for (const corner of corners) L.circleMarker(corner, style).addTo(dots);
    control("finish").disabled = corners.length < 3;
    control("undo-corner").disabled = !corners.length;
  };
  byId("finish").onclick = finish;
  byId("undo-corner").onclick = () => set(corners.slice(0, -1));
  map.on("mousemove", ({ latlng }) => corners.length && line.setLatLngs([...corners, latlng]));
  byId("map").addEventListener("keydown", ({ key }) => key === "Escape" && set([]));
  return {
    clear: () => set([]),
    polygon: () => (corners.length < 3 ? undefined : L.polygon(corners).toGeoJSON().geometry),
    /** @param {L.LatLng} place @param {boolean} isTyped A typed corner never closes the outline. */
    add(place, isTyped) {
      const at = map.latLngToContainerPoint(place);
      const isNear = (/** @type {L.LatLng | undefined} */ corner) =>
        corner && map.latLngToContainerPoint(corner).distanceTo(at) < NEAR;
      if (!isTyped && (isNear(corners[0]) || isNear(corners.at(-1)))) finish();
      else set([...corners, place]);
    },
  };
}
