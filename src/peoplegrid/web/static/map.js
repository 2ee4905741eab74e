// The map: the run's layers, their legend, and the outlines of what has been asked.

import { get } from "./server.js";
import { byId, element, say, short } from "./text.js";

const ZONE = { color: "#12395b", weight: 1.2, fillColor: "#1667a8", fillOpacity: 0.04 };
const SELECTED = { color: "#0b63ce", weight: 3, fillOpacity: 0.1 };

export const map = L.map("map", { doubleClickZoom: false, zoomSnap: 0.25, maxZoom: 20, preferCanvas: true });
const outlines = { interactive: false, smoothFactor: 0.2, pointToLayer: (_, place) => L.circleMarker(place, { radius: 7, interactive: false }) };
const boundaries = L.geoJSON(null, { interactive: false, style: { color: "#55636f", weight: 0.7, opacity: 0.7, fill: false } });
const zones = L.geoJSON(null, { ...outlines, style: ZONE });
const selected = L.geoJSON(null, { ...outlines, style: SELECTED });

export function openMap(info) {
  const [west, south, east, north] = info.bounds;
  const bounds = L.latLngBounds([south, west], [north, east]);
  map.fitBounds(bounds, { padding: [12, 12] }).setMinZoom(Math.max(0, Math.floor(map.getZoom()) - 2));
  map.attributionControl.setPrefix("Leaflet");
  L.control.scale({ imperial: false }).addTo(map);
  for (const layer of [boundaries, zones, selected]) layer.addTo(map);
  new ResizeObserver(() => map.invalidateSize()).observe(byId("map"));

  const cells = L.layerGroup().addTo(map), pane = map.createPane("cells");
  const show = (layer) => {
    const url = `tiles/${encodeURIComponent(layer.name)}/{z}/{x}/{y}.png`;
    cells.clearLayers().addLayer(L.tileLayer(url, { bounds, maxZoom: 20, pane }));
    showLegend(layer, info);
  };
  for (const layer of info.layers) {
    const choice = element("input", { type: "radio", name: "layer", checked: layer === info.layers[0], onchange: () => show(layer) });
    byId("layers").append(element("label", {}, choice, element("span", {}, layer.title)));
  }
  show(info.layers[0]);

  if (info.base_map) {
    const base = L.tileLayer(info.base_map.url, { maxZoom: 20, attribution: element("span", {}, info.base_map.credit).innerHTML });
    byId("base-field").hidden = false;
    byId("base").onchange = ({ target }) => {
      pane.classList.toggle("faint", target.checked);
      target.checked ? base.addTo(map) : base.remove();
    };
  }
  byId("boundaries-field").hidden = !info.boundaries.length;
  byId("boundaries").append(...info.boundaries.map((key) => new Option(key, key)), new Option("none", ""));
}

function showLegend(layer, info) {
  say("unit", layer.unit);
  const metres = Number(info.cell_metres.toPrecision(2));
  const side = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
  say("legend-note", `Cells are about ${side} across. Cream is unsettled; blue-grey is not mapped.`);
  byId("scale").replaceChildren(
    ...layer.colours.map((colour, index) => {
      const swatch = element("li", {}, index < layer.breaks.length ? element("span", {}, short(layer.breaks[index])) : "");
      swatch.style.background = colour;
      return swatch;
    }),
  );
}

export async function showBoundaries() {
  const key = byId("boundaries").value;
  const found = key ? await get(`api/boundaries/${encodeURIComponent(key)}`) : [];
  if (key === byId("boundaries").value) boundaries.clearLayers().addData(found).bringToBack();
}

export const showZones = (features) => zones.clearLayers().addData(features);
export const showSelected = (features) => selected.clearLayers().addData(features);

export function zoomTo(features) {
  const bounds = L.geoJSON(features).getBounds();
  map.invalidateSize(); // the table may just have appeared
  if (bounds.isValid()) map.fitBounds(bounds, { padding: [24, 24], maxZoom: 14 });
}

/** Corners clicked so far. `done` gets the polygon as GeoJSON. */
export function sketch(done) {
  const line = L.polyline([], { ...SELECTED, dashArray: "5 6", interactive: false }).addTo(map);
  const dots = L.layerGroup().addTo(map);
  let corners = [];
  const set = (next) => {
    corners = next;
    line.setLatLngs(corners);
    dots.clearLayers();
    for (const corner of corners) L.circleMarker(corner, { ...SELECTED, radius: 4, fillOpacity: 1, interactive: false }).addTo(dots);
    byId("finish").disabled = corners.length < 3;
    byId("undo").disabled = !corners.length;
  };
  const finish = () => {
    if (corners.length < 3) return;
    done(L.polygon(corners).toGeoJSON().geometry);
    set([]);
  };
  byId("finish").onclick = finish;
  byId("undo").onclick = () => set(corners.slice(0, -1));
  map.on("mousemove", ({ latlng }) => corners.length && line.setLatLngs([...corners, latlng]));
  addEventListener("keydown", ({ key }) => key === "Escape" && set([]));
  return {
    cancel: () => set([]),
    add({ latlng, containerPoint }) {
      const near = (corner) => corner && map.latLngToContainerPoint(corner).distanceTo(containerPoint) < 9;
      near(corners[0]) || near(corners.at(-1)) ? finish() : set([...corners, latlng]);
    },
  };
}
