// An outline that is being drawn on the map.

import { byId, control } from "./dom.js";
import { map, SELECTED } from "./map.js";

const NEAR = 9; // pixels within which a click is on a corner

/** It stays until `clear` is called. @param {() => void} finish */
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
  map.on("dblclick", () => corners.length && finish());
  map.on("keydown", ({ originalEvent: { key } }) => {
    // After the mouse, Enter has no cross under which to put a corner.
    if (key === "Enter" && corners.length && byId("map").classList.contains("pointed")) finish();
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && set([]));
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
