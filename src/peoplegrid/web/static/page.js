// What each action of the user does to the work (see work.js), and showing the result.

import { followGroup, openCampaign, readCampaign } from "./campaign.js";
import { showCard, showRun, showVerdict } from "./card.js";
import { byId, control, element, say } from "./dom.js";
import { sorted, withDropped } from "./drops.js";
import { EDITED, readChange } from "./editor.js";
import { attached, gathered, SHAPEFILE } from "./files.js";
import { openLegend, showChosenBoundaries } from "./legend.js";
import { map, openMap, showRows, zoomTo } from "./map.js";
import { FieldError, metres, number } from "./numbers.js";
import {
  asPart,
  inspected,
  isShared,
  lacking,
  newQuestion,
  remedy,
  sourceOf,
  withFields,
  withUsualWithin,
} from "./questions.js";
import { download, get, post, Refusal } from "./server.js";
import { awaitsAges, offerSettings, readSettings, SETTINGS, showSettings } from "./settings.js";
import { openSketch } from "./sketch.js";
import { isSaved } from "./storage.js";
import { openTable } from "./table.js";
import { language, tr, typed } from "./text.js";
import { applying, faults, inTurn, openTurns, readNow, showError, tell } from "./turns.js";
import { canUndo, commit, put, remove, removeAll, restore, rows, undo, verdict, work } from "./work.js";

/** @type {Info} */
let info;
/** @type {ReturnType<typeof openSketch>} */
let sketch;
/** The selected row, by its question's key, and its id or its first feature. @type {{key?: string, id?: string, member?: number}} */
let selection = {};
/** A new or changed question that has no answer yet. The table keeps what it had. @type {Question | undefined} */
let draft;
/** The extent of the run. @type {L.LatLngBounds} */
let extent;

const tool = () => /** @type {HTMLInputElement} */ (document.querySelector("[name=tool]:checked")).value;
const rowsOf = (/** @type {string | undefined} */ key) => rows.filter((row) => row.question.key === key);
const showTable = openTable({
  select: (row) => inTurn(() => select(row)),
  remove: (row) => inTurn(() => drop(row)),
  removeFile: (question) => inTurn(() => dropFile(question)),
});

function selectedRow() {
  const own = rowsOf(rowsOf(selection.key).length ? selection.key : rows.at(-1)?.question.key);
  const firstAnswered = own.find((row) => row.zone.properties.mean !== null);
  const sameFeature = own.find((row) => row.zone.properties.members.includes(selection.member ?? -1));
  return sameFeature ?? own.find((row) => row.id === selection.id) ?? firstAnswered ?? own[0];
}

function show() {
  const selected = selectedRow();
  const isUnfinished = Boolean(draft || faults.card);
  showVerdict(verdict ?? info.verdict);
  showRows(rows, draft ? undefined : selected);
  showTable(rows, selected, work.settings);
  if (!(faults.card instanceof FieldError)) showCard(selected, draft, work.settings, info); // or it stays as typed
  if (selected) followGroup(selected.zone.properties);
  byId("tints").hidden = !work.questions.some(isShared);
  byId("unfinished").hidden = !isUnfinished;
  for (const id of ["actions", "clear"]) byId(id).hidden = !work.questions.length;
  byId("undo").hidden = !canUndo();
  byId("collected").hidden = !work.questions.length && !canUndo();
  document.body.dataset.stale = String(isChanging() || Boolean(faults.settings) || awaitsAges());
  if (!isSaved) tell(tr("This browser cannot keep your work. Download it before you leave."));
}

/** Show the card. Only the panel beside or under the map scrolls. */
function reveal() {
  show();
  const isUnderMap = getComputedStyle(byId("panel")).display !== "contents";
  if (draft || faults.card) byId("unfinished").scrollIntoView({ block: "nearest" });
  else if (isUnderMap) byId("card").scrollIntoView({ block: "start" });
  else byId("answer").scrollIntoView({ block: "nearest" });
}

/** Whether the card's fields hold a change that the rows of the table do not yet have. */
const isChanging = () => (draft ? rowsOf(draft.key).length > 0 : Boolean(faults.card));

function refuseUnfinished() {
  reveal();
  const name = sourceOf(draft ?? selectedRow().question);
  throw new Error(tr("Finish or cancel your change to {name} first.", { name }));
}

/** Turn to another question. A change to rows of the table is never dropped unasked. */
function leaveCard() {
  if (isChanging()) refuseUnfinished();
  discardDraft();
}

function discardDraft() {
  [draft, faults.card] = [undefined, undefined];
}

/** Bring the rows in line with the fields for all areas. Nothing is added or downloaded while those hold a mistake. */
const applySettings = () =>
  applying("settings", async () => {
    const settings = readSettings();
    if (JSON.stringify(settings) === JSON.stringify(work.settings)) return;
    if (!work.questions.length)
      await post("api/zones", { features: { type: "FeatureCollection", features: [] }, ...settings });
    await commit({ settings });
  });

/**
 * Have a question answered. Until it is, it is the draft.
 *
 * @param {Question} question
 * @param {number} [made]
 * @param {Question["reading"]} [earlier] How an earlier file of its name was read, in case this one needs the same.
 */
async function ask(question, made, earlier = {}) {
  draft = withUsualWithin(question, info);
  try {
    if (lacking(draft)) return;
    draft = await inspected(draft);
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
  if (draft?.key !== question.key) leaveCard();
  await applySettings();
  await applying("card", () => ask(question, made, earlier)).finally(reveal);
}

/** Have a changed question answered. @param {() => Promise<Question | undefined>} changed */
async function change(changed) {
  /** @type {Question | undefined} */
  let question;
  await applying("card", async () => {
    question = await changed();
    if (question) await ask(question);
  }).finally(() => draft && reveal());
  if (question?.kind === "file" && !draft) showFile(question);
}

/** @param {GeoJSON.Geometry} geometry @param {object} properties @returns {GeoJSON.Feature} */
const feature = (geometry, properties) => ({ type: "Feature", geometry, properties });

/** @param {L.LatLng} place @param {L.LatLng} [named] A place in the area whose name was clicked. @param {boolean} isTyped */
function choose(place, named, isTyped = false) {
  const { lng, lat } = named ?? place;
  if (tool() === "draw") sketch.add(place, isTyped);
  if (tool() === "point") addPoint(place);
  if (tool() === "pick") inTurn(() => addBoundary(control("boundaries").value, "at", { lon: `${lng}`, lat: `${lat}` }));
}

function chooseTyped() {
  const [lat, lon] = [number("latitude", { least: -90, most: 90 }), number("longitude", { least: -180, most: 360 })];
  const place = L.latLng(lat, lon);
  if (!extent.contains(place) && extent.contains([lon, lat])) {
    throw new FieldError("latitude", tr("it seems to be swapped with the longitude."));
  }
  if (extent.contains(place) && !map.getBounds().contains(place)) map.panTo(place, { animate: false });
  choose(place, undefined, true);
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

async function addSketch() {
  const polygon = sketch.polygon();
  if (!polygon) return;
  const n = work.made + 1;
  const features = feature(polygon, { id: tr("Shape {n}", { n }) });
  leaveCard();
  await applySettings();
  await put(newQuestion({ key: `shape ${n}`, kind: "drawn", source: "", features }), n);
  sketch.clear();
  selection = { key: `shape ${n}` };
  reveal();
}

/** @param {string} source @param {"at" | "named"} way @param {Record<string, string>} query */
async function addBoundary(source, way, query) {
  if (!source) throw new Error(tr("Choose boundaries in the legend first."));
  const [found] = (await get(`api/boundaries/${encodeURIComponent(source)}/${way}`, query)).features;
  if (!found) throw new Error(tr("No boundary holds that point."));
  const key = `boundary ${source}/${found.properties.id}`;
  const name = found.properties.name ? "name" : undefined;
  await add(rowsOf(key)[0]?.question ?? newQuestion({ key, kind: "boundary", source, features: found, name }));
  if (way === "named") zoomTo(rowsOf(key));
}

async function searchBoundaries() {
  const name = control("search").value;
  /** @type {{key: string, id: string, name?: string}[]} */
  const found = name.trim() ? await get("api/boundaries", { name }) : [];
  if (name !== control("search").value) return;
  const buttons = found.map(({ key, id, name }) => {
    const onclick = () => inTurn(() => addBoundary(key, "named", { id }));
    return element("button", { className: "quiet", onclick }, name ? `${name} (${key} ${id})` : `${id} (${key})`);
  });
  say("found", ...buttons, name.trim() && !found.length && tr("No boundary has that name."));
}

/** A file takes the place of an earlier one of its name, and keeps that one's way of counting. @param {Attached} features */
async function addFile(features) {
  const name = features.filename;
  const earlier = [draft, ...work.questions].find((one) => one?.key === `file ${name}`);
  const { mode = "own", metres, minutes, id, within, where = {}, attached: files = {} } = earlier ?? {};
  const kept = { mode, metres, minutes, id, within, where, attached: files };
  const question = newQuestion({ key: `file ${name}`, kind: "file", source: name, features, ...kept });
  await add(question, work.made, earlier?.reading);
  if (earlier) tell(tr("{name} has replaced the earlier file, and any rows that were removed are back.", { name }));
  if (!draft) showFile(question);
}

/** Bring a file's areas into view, or say that none has an estimate. @param {Question} question */
function showFile({ key, source }) {
  show();
  const answered = rowsOf(key).filter(({ zone }) => zone.properties.reached && zone.properties.mean !== null);
  if (answered.length) return zoomTo(answered);
  throw new Error(
    tr("Nothing in {name} has an estimate; the table says why. If it lies outside the map, check its coordinates.", {
      name: source,
    }),
  );
}

/** The file of facilities that files for travel would be meant for. */
const facilities = () => [draft, selectedRow()?.question, ...work.questions.toReversed()].find((one) => one?.points);

/** A file that is refused holds up those after it, and the message names them. @param {File[]} files */
function addFiles(files) {
  control("file-tool").click();
  inTurn(async () => {
    const all = await sorted(await Promise.all((await gathered(files)).map((file) => attached(file, info))));
    /** @type {Question | undefined} */
    let equipped;
    for (const [index, dropped] of all.entries()) {
      const next = withDropped(equipped ?? facilities(), dropped, Boolean(equipped));
      equipped = next ?? equipped;
      if (next) continue;
      await addFile(dropped.file).catch((error) => {
        const names = all.slice(index + 1).map(({ file }) => file.filename);
        if (names.length) error.message += ` ${tr("Then add {names} again.", { names: names.join(", ") })}`;
        throw error;
      });
    }
    if (!equipped) return;
    if (draft?.key !== equipped.key) leaveCard();
    await change(async () => equipped);
  });
}

/** Change the question whose card was shown when the field changed. @param {string} field */
function edit(field) {
  const shown = draft ?? selectedRow()?.question;
  if (!shown) return;
  const read = readNow(() => readChange(field, shown, info));
  inTurn(() =>
    change(async () => {
      const question = [draft, ...work.questions].find((one) => one?.key === shown.key);
      return question && { ...question, ...(await read) };
    }),
  );
}

function rename() {
  const [row, name] = [selectedRow(), control("rename").value.trim()];
  const given = Object.fromEntries(row.zone.properties.members.map((member) => [member, name]));
  inTurn(() => {
    const question = rowsOf(row.question.key)[0]?.question;
    return question && applying("card", () => put({ ...question, renamed: { ...question.renamed, ...given } }));
  });
}

/** @param {Row} row */
async function select(row) {
  leaveCard();
  selection = { key: row.question.key, id: row.id, member: row.zone.properties.members[0] };
  reveal();
  zoomTo([row]);
  byId("answer-name").focus({ preventScroll: true });
  if (faults.settings) await applySettings();
}

/** @param {Row} row */
async function drop(row) {
  leaveCard();
  await remove(row);
  tell(tr("{name} was removed. Undo brings it back.", { name: row.name }));
}

/** @param {Question} question */
async function dropFile(question) {
  if (draft?.key !== question.key) leaveCard();
  await removeAll(question.key).then(discardDraft);
  tell(tr("The rows of {name} were removed. Undo brings them back.", { name: question.source }));
}

async function save() {
  if (draft || faults.card) refuseUnfinished();
  await applySettings();
  const format = control("format").value;
  const asked = { parts: work.questions.map(asPart), ...work.settings, ...readCampaign(work.settings), language };
  await download(`api/collection?format=${format}`, asked, `${info.name}_zones.${format}`);
}

async function retry() {
  const question = draft;
  const isNewPoint = question?.kind === "point" && !rowsOf(question.key).length;
  if (question) await applying("card", () => ask(question, work.made + Number(isNewPoint)));
}

async function takeBack() {
  await undo().then(discardDraft);
  showSettings(work.settings);
  faults.settings = undefined;
}

function showTool() {
  sketch.clear();
  for (const panel of document.querySelectorAll("[data-tools]")) {
    panel.toggleAttribute("hidden", !panel.getAttribute("data-tools")?.includes(tool()));
  }
}

function listen() {
  /** @type {Record<string, () => unknown>} */
  const buttons = {
    download: save,
    retry,
    cancel: discardDraft,
    clear: () => commit({ questions: [] }).then(discardDraft).then(sketch.clear),
    undo: takeBack,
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
  byId("coordinates").onsubmit = (event) => {
    event.preventDefault();
    inTurn(chooseTyped);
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
  control("file").accept = [...info.uploads, ...SHAPEFILE, ".tif", ".tiff"].join(",");
  byId("pick-tool").hidden = !info.boundaries.length;
  extent = openMap(info, choose);
  openLegend(info, extent);
  sketch = openSketch(() => inTurn(addSketch));
  listen();
  openTurns(show);
  await openCampaign(info);
  await restore(info.name).finally(() => {
    showSettings(work.settings);
    showTool(); // Back may have brought another tool's tick with it
    return showChosenBoundaries();
  });
});
