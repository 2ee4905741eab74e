// What each action of the user does to the work (see work.js), and showing the result.

import { showCard, showRun } from "./card.js";
import { byId, control, element, say } from "./dom.js";
import { EDITED, readChange } from "./editor.js";
import { attached, gathered, SHAPEFILE } from "./files.js";
import { openLegend, showChosenBoundaries } from "./legend.js";
import { map, openMap, openSketch, showRows, zoomTo } from "./map.js";
import { FieldError, metres, number } from "./numbers.js";
import { asPart, inspected, isIncomplete, newQuestion, remedy, withFields } from "./questions.js";
import { download, get, post, Refusal } from "./server.js";
import { awaitsAges, offerSettings, readCampaign, readSettings, SETTINGS, showSettings } from "./settings.js";
import { openTable } from "./table.js";
import { language, tr, typed } from "./text.js";
import { canUndo, commit, isSaved, put, remove, restore, rows, undo, work } from "./work.js";

const STATUS_MS = 6000;
/** @type {Info} */
let info;
/** @type {ReturnType<typeof openSketch>} */
let sketch;
/** The selected row, by its question's key and its id. @type {{key?: string, id?: string}} */
let selection = {};
/** A new or changed question that has no answer yet. The table keeps what it had. @type {Question | undefined} */
let draft;
/** A mistake in the card's fields. They stay as typed until it is mended. @type {FieldError | undefined} */
let mistyped;
let waiting = 0;
let queue = Promise.resolve();
let statusTimer = 0;

const tool = () => /** @type {HTMLInputElement} */ (document.querySelector("[name=tool]:checked")).value;
const rowsOf = (/** @type {string | undefined} */ key) => rows.filter((row) => row.question.key === key);
const showTable = openTable({ select: (row) => inTurn(() => select(row)), remove: (row) => inTurn(() => drop(row)) });

function selectedRow() {
  const own = rowsOf(rowsOf(selection.key).length ? selection.key : rows.at(-1)?.question.key);
  const firstAnswered = own.find((row) => row.zone.properties.mean !== null);
  return own.find((row) => row.id === selection.id) ?? firstAnswered ?? own[0];
}

function show() {
  const selected = selectedRow();
  showRows(rows, draft ? undefined : selected);
  showTable(rows, selected, work.settings);
  if (!mistyped) showCard(selected, draft, work.settings, info);
  byId("actions").hidden = !work.questions.length;
  byId("undo").hidden = !canUndo();
  if (!isSaved) tell(tr("This browser cannot keep your work. Download it before you leave."));
}

/** Run steps one after another, so that a slow answer never overwrites a newer one. @param {() => unknown} step */
function inTurn(step) {
  waiting++;
  document.body.dataset.busy = "true";
  queue = queue
    .then(async () => {
      showError(mistyped);
      await step();
      showError(mistyped);
    })
    .catch(showError)
    .finally(() => {
      if (--waiting) return;
      if (info) show();
      document.body.dataset.busy = "false";
    });
}

/** @param {Error} [error] */
function showError(error) {
  say("error", error?.message.replaceAll("`", ""));
  for (const field of document.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  if (!(error instanceof FieldError)) return;
  byId(error.field).ariaInvalid = "true";
  byId(error.field).closest("details")?.setAttribute("open", "");
}

/** @param {string} text */
function tell(text) {
  say("status", text);
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => say("status"), STATUS_MS);
}

/** Show the card. Only the panel beside or under the map scrolls. */
function reveal() {
  mistyped = undefined;
  show();
  const isUnderMap = getComputedStyle(byId("panel")).display !== "contents";
  if (isUnderMap) byId("card").scrollIntoView({ block: "start" });
  else byId(draft ? "card" : "answer").scrollIntoView({ block: "nearest" });
}

/** Bring the rows in line with the fields for all areas. Nothing is added or downloaded while those hold a mistake. */
async function applySettings() {
  const settings = readSettings();
  if (JSON.stringify(settings) === JSON.stringify(work.settings)) return;
  if (!work.questions.length)
    await post("api/zones", { features: { type: "FeatureCollection", features: [] }, ...settings });
  await commit({ settings });
}

/**
 * Have a question answered. Until it is, it is the draft.
 *
 * @param {Question} question
 * @param {number} [made]
 * @param {Question["reading"]} [earlier] How an earlier file of its name was read, in case this one needs the same.
 */
async function ask(question, made, earlier = {}) {
  draft = question;
  try {
    if (isIncomplete(question)) return;
    draft = await inspected(question);
    await put(draft, made);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.id && String(error.id) !== String(draft.id)) {
      await ask({ ...draft, id: error.id }, made);
      tell(
        tr("Different places share a name, so the areas are named by {columns}.", { columns: error.id.join(" / ") }),
      );
      return;
    }
    if (!error.needs) throw error;
    if (error.file !== draft.source) throw new Error(remedy(error, false));
    draft = withFields(draft, error);
    const { [error.needs]: value, ...others } = earlier;
    if (!value || error.choices?.includes(value) === false) throw new Error(remedy(error, true));
    const known = error.needs === "x" ? { x: value, y: earlier.y } : { [error.needs]: value };
    return ask({ ...draft, reading: { ...draft.reading, ...known } }, made, others);
  }
  draft = undefined;
  if (selection.key !== question.key) selection = { key: question.key };
}

/** @type {typeof ask} */
async function add(question, made, earlier) {
  await applySettings();
  await ask(question, made, earlier).finally(reveal);
}

/** @param {GeoJSON.Geometry} geometry @param {object} properties @returns {GeoJSON.Feature} */
const feature = (geometry, properties) => ({ type: "Feature", geometry, properties });

/** @param {L.LatLng} place @param {boolean} isTyped */
function choose(place, isTyped = false) {
  if (tool() === "draw") sketch.add(place, isTyped);
  if (tool() === "point") addPoint(place);
  if (tool() === "pick")
    inTurn(() => addBoundary(control("boundaries").value, "at", { lon: `${place.lng}`, lat: `${place.lat}` }));
}

/** @param {L.LatLng} place */
function addPoint(place) {
  const [lon, lat] = [place.lng, place.lat].map((degrees) => Number(degrees.toFixed(5)));
  const radius = readNow(async () => metres("radius", 0));
  inTurn(async () => {
    const n = work.made + 1;
    const features = feature({ type: "Point", coordinates: [lon, lat] }, { id: tr("Point {n}", { n }), lon, lat });
    const key = `point ${n} at ${lon} ${lat}`;
    await add(newQuestion({ key, kind: "point", source: "", features, mode: "buffer", metres: await radius }), n);
  });
}

/**
 * Read fields at the moment of an action, though its step may have to wait. A mistake is raised where it is awaited.
 *
 * @template T
 * @param {() => Promise<T>} read
 */
function readNow(read) {
  const result = read();
  result.catch(() => {});
  return result;
}

async function addSketch() {
  const polygon = sketch.polygon();
  if (!polygon) return;
  const n = work.made + 1;
  const features = feature(polygon, { id: tr("Shape {n}", { n }) });
  await applySettings();
  await put(newQuestion({ key: `shape ${n}`, kind: "drawn", source: "", features }), n);
  sketch.clear();
  [selection, draft] = [{ key: `shape ${n}` }, undefined];
  reveal();
}

/** @param {string} source @param {"at" | "named"} way @param {Record<string, string>} query */
async function addBoundary(source, way, query) {
  if (!source) throw new Error(tr("Choose boundaries in the legend first."));
  const [found] = (await get(`api/boundaries/${encodeURIComponent(source)}/${way}`, query)).features;
  if (!found) throw new Error(tr("No boundary holds that point."));
  const key = `boundary ${source}/${found.properties.id}`;
  await add(rowsOf(key)[0]?.question ?? newQuestion({ key, kind: "boundary", source, features: found }));
  if (way === "named") zoomTo(rowsOf(key));
}

async function searchBoundaries() {
  const name = control("search").value;
  /** @type {{key: string, id: string}[]} */
  const found = name.trim() ? await get("api/boundaries", { name }) : [];
  if (name !== control("search").value) return;
  const buttons = found.map(({ key, id }) => {
    const onclick = () => inTurn(() => addBoundary(key, "named", { id }));
    return element("button", { className: "quiet", onclick }, `${id} (${key})`);
  });
  say("found", ...buttons, name.trim() && !found.length && tr("No boundary has that name."));
}

/** A file takes the place of an earlier one of its name, and keeps that one's way of counting. @param {File} file */
async function addFile(file) {
  const own = { key: `file ${file.name}`, source: file.name, features: await attached(file, info) };
  const earlier = work.questions.find(({ key }) => key === own.key);
  const { mode = "own", metres, minutes, id, attached: files = {} } = earlier ?? {};
  const question = newQuestion({ ...own, kind: "file", mode, metres, minutes, id, attached: files });
  await add(question, work.made, earlier?.reading);
  if (earlier) tell(tr("{name} has replaced the earlier file of that name.", { name: file.name }));
  showFile(question);
}

/** Bring a file's areas into view, or say that none has an estimate. @param {Question} question */
function showFile({ key, source }) {
  show();
  zoomTo(rowsOf(key));
  if (rowsOf(key).some(({ zone }) => zone.properties.reached && zone.properties.mean !== null)) return;
  throw new Error(
    tr("Nothing in {name} has an estimate; the table says why. If it lies outside the map, check its coordinates.", {
      name: source,
    }),
  );
}

/** A file that is refused holds up those after it, and the message names them. @param {File[]} files */
function addFiles(files) {
  control("file-tool").click();
  inTurn(async () => {
    const all = await gathered(files);
    for (const [index, file] of all.entries()) {
      await addFile(file).catch((error) => {
        const names = all.slice(index + 1).map(({ name }) => name);
        if (names.length) error.message += ` ${tr("Then add {names} again.", { names: names.join(", ") })}`;
        throw error;
      });
    }
  });
}

/** Change the question whose card was shown when the field changed. @param {string} field */
function edit(field) {
  const shown = draft ?? selectedRow()?.question;
  if (!shown) return;
  const change = readNow(() => readChange(field, shown, info));
  inTurn(async () => {
    mistyped = undefined;
    const own = await change.catch((error) => {
      mistyped = error instanceof FieldError ? error : undefined;
      throw error;
    });
    const question = [draft, ...work.questions].find((one) => one?.key === shown.key);
    if (!question) return;
    await ask({ ...question, ...own }).finally(() => draft && reveal());
    if (question.kind === "file" && !draft) showFile(question);
  });
}

function rename() {
  const [row, name] = [selectedRow(), control("rename").value.trim()];
  inTurn(() => {
    const question = rowsOf(row?.question.key)[0]?.question;
    return row && question && put({ ...question, names: { ...question.names, [row.id]: name || row.id } });
  });
}

/** @param {Row} row */
function select(row) {
  [selection, draft] = [{ key: row.question.key, id: row.id }, undefined];
  reveal();
  zoomTo([row]);
  byId("answer-name").focus({ preventScroll: true });
}

/** @param {Row} row */
async function drop(row) {
  await remove(row);
  discardDraft();
  tell(tr("{name} was removed. Undo brings it back.", { name: row.name }));
}

function discardDraft() {
  [draft, mistyped] = [undefined, undefined];
}

async function save() {
  if (mistyped) throw mistyped;
  await applySettings();
  const format = control("format").value;
  const asked = { parts: work.questions.map(asPart), ...work.settings, ...readCampaign(), language };
  await download(`api/collection?format=${format}`, asked, `${info.name}_zones.${format}`);
}

function showTool() {
  for (const panel of document.querySelectorAll("[data-tools]")) {
    panel.toggleAttribute("hidden", !panel.getAttribute("data-tools")?.includes(tool()));
  }
}

function listen() {
  /** @type {Record<string, () => unknown>} */
  const buttons = {
    download: save,
    retry: () => draft && ask(draft, work.made + Number(draft.kind === "point" && !rowsOf(draft.key).length)),
    cancel: discardDraft,
    clear: () => commit({ questions: [] }).then(discardDraft),
    undo: () =>
      undo()
        .then(discardDraft)
        .then(() => showSettings(work.settings)),
  };
  for (const [id, step] of Object.entries(buttons)) byId(id).onclick = () => inTurn(step);
  for (const id of SETTINGS) byId(id).onchange = () => inTurn(() => awaitsAges() || applySettings());
  for (const id of EDITED) byId(id).onchange = () => edit(id);
  byId("no-roads").onclick = () => edit("no-roads");
  byId("rename").onchange = rename;
  byId("tools").onchange = showTool;
  byId("boundaries").onchange = () => inTurn(showChosenBoundaries);
  byId("search").oninput = () => searchBoundaries().catch(showError);
  byId("search").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    inTurn(() => searchBoundaries().then(() => byId("found").querySelector("button")?.focus()));
  };
  byId("error").onclick = () => say("error");
  byId("coordinates").onsubmit = (event) => {
    event.preventDefault();
    inTurn(() => {
      const place = L.latLng(
        number("latitude", { least: -90, most: 90 }),
        number("longitude", { least: -180, most: 360 }),
      );
      if (!map.getBounds().contains(place)) map.panTo(place, { animate: false });
      choose(place, true);
    });
  };
  byId("file").onchange = () => {
    addFiles([...(control("file").files ?? [])]);
    control("file").value = "";
  };
  for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      byId("dropping").hidden = name !== "dragover";
      if (name === "drop") addFiles([...event.dataTransfer.files]);
    });
  }
}

inTurn(async () => {
  info = await get("api/info", { language });
  showRun(info);
  offerSettings(info);
  const degrees = Math.max(info.bounds[2] - info.bounds[0], info.bounds[3] - info.bounds[1]);
  control("radius").value = typed(degrees > 0.5 ? 5 : 1);
  control("file").accept = [...info.uploads, ...SHAPEFILE].join(",");
  byId("pick-tool").hidden = !info.boundaries.length;
  openLegend(info, openMap(info, choose));
  sketch = openSketch(() => inTurn(addSketch));
  listen();
  await restore(info.name).finally(() => {
    showSettings(work.settings);
    showTool(); // Back may have brought another tool's tick with it
    return showChosenBoundaries();
  });
});
