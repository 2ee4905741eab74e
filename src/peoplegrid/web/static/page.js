// The page's state: the questions asked so far. Each is asked again when the group or the threshold changes.

import { showCard, showTable, showVerdict } from "./answers.js";
import { map, openMap, showBoundaries, showSelected, showZones, sketch, zoomTo } from "./map.js";
import { download, get, post, upload } from "./server.js";
import { byId, groupName, people, say, speakOf } from "./text.js";

const OURS = /^(id|group|mean|sd|q\d+|p_above|mapped_share|extrapolated_share|off_map|note)$/;
const READING = ["layer", "encoding", "crs", "decimal"]; // each field appears when a refusal names it
let info, current; // `current` is the selected row
let questions = []; // each has ask(options), its rows, and the ids that were removed from them
let options = {}; // those that the rows answer
let waiting = 0, queue = Promise.resolve(), made = 0;
const last = { point: null, file: null }; // the questions that the tools' own fields still change

/** Run steps one after another, so that a slow answer never overwrites a newer one. */
function inTurn(step) {
  document.body.ariaBusy = String(++waiting > 0);
  queue = queue
    .then(() => (say("error"), step()))
    .catch((error) => say("error", error.message))
    .finally(() => (document.body.ariaBusy = String(--waiting > 0)));
}

const rowsOf = (question) => question.rows.filter((row) => !question.removed.has(row.properties.id));
const allRows = () => questions.flatMap(rowsOf);
const tool = () => document.querySelector("[name=tool]:checked").value;

function metres(id) {
  if (!byId(id).checkValidity()) throw new Error(`Give a distance from ${byId(id).min} to ${byId(id).max} km.`);
  return Math.round(byId(id).valueAsNumber * 1e6) / 1e3;
}

async function show(row) {
  const rows = allRows();
  current = rows.includes(row) ? row : rows.at(-1);
  showZones(rows);
  showSelected(current ?? []);
  showTable(rows, current, options, {
    select: (chosen) => inTurn(() => (zoomTo(chosen), show(chosen))),
    remove: (gone) => inTurn(() => (questions.find((q) => q.rows.includes(gone))?.removed.add(gone.properties.id), show(current))),
  });
  await showCard(current, options, info);
}

/** Ask a question and add it, or put it in the place of an earlier one. */
async function collect(ask, replaced) {
  const question = { ask, rows: (await ask(options)).features, removed: new Set() };
  questions = questions.includes(replaced) ? questions.map((q) => (q === replaced ? question : q)) : [...questions, question];
  await show(question.rows.find((row) => row.properties.mean != null) ?? question.rows[0]);
  return question;
}

const askShape = (geometry, properties, buffer) => (asked) =>
  post("api/zones", { features: { type: "Feature", geometry, properties }, buffer, ...asked });

async function askPoint(place, replaced) {
  const [lon, lat] = [place.lng, place.lat].map((degrees) => Number(degrees.toFixed(5)));
  const buffer = metres("radius"), number = replaced?.number ?? ++made;
  const id = `Point ${number}, ${buffer ? `within ${buffer / 1000} km` : "its cell"}`;
  const ask = askShape({ type: "Point", coordinates: [lon, lat] }, { id, lon, lat }, buffer);
  last.point = Object.assign(await collect(ask, replaced), { place, number });
}

async function askBoundary({ lng, lat }) {
  const key = byId("boundaries").value;
  if (!key) throw new Error("Choose boundaries in the legend first.");
  const [found] = (await get(`api/boundaries/${encodeURIComponent(key)}/at?lon=${lng}&lat=${lat}`)).features;
  if (!found) throw new Error(`There is no ${key} at that point.`);
  const id = `${key} ${found.properties.id}`;
  await collect(askShape(found.geometry, { id }), questions.find((question) => question.rows[0]?.properties.id === id));
}

async function askFile(file, again) {
  if (file.size > info.limits.bytes) throw new Error(`${file.name} is past the limit of ${info.limits.bytes / 1e6} MB.`);
  if (!again) {
    last.file = { file };
    byId("id-column").replaceChildren();
    for (const name of READING) byId(name).value = "";
    for (const name of ["id", ...READING]) byId(`${name}-field`).hidden = true;
  }
  const kind = byId("catchment").value;
  const reading = {
    id: byId("id-column").selectedOptions[0]?.columns ?? (byId("id-column").value || undefined),
    ...Object.fromEntries(READING.map((name) => [name, byId(name).value.trim() || undefined])),
    buffer: kind === "buffer" ? metres("distance") : undefined,
    nearest: kind.startsWith("nearest"),
    max_distance: kind === "nearest-within" ? metres("distance") : undefined,
  };
  const question = await collect((asked) => upload(file, { ...reading, ...asked }), last.file.question).catch(async (error) => {
    for (const name of READING) byId(`${name}-field`).hidden &&= !error.message.includes(`\`${name}`);
    if (error.offeredId) await nameBy(error.offeredId, file);
    throw error;
  });
  last.file = { file, question };
  zoomTo(question.rows.filter((row) => row.properties.mean != null));
  if (!byId("id-column").length) await offerNames(file, question.rows);
}

/** Ask again with the columns that the server offers for telling apart places of one name. */
async function nameBy(columns, file) {
  const label = columns.join(" / "), list = byId("id-column");
  if (![...list.options].some((option) => option.value === label)) list.append(Object.assign(new Option(label, label), { columns }));
  list.value = label;
  await askFile(file, true);
  throw new Error(`Different places share a name in ${file.name}, so the areas are named by ${label}.`);
}

/** List the file's columns. Where rows have only numbers, name them by a column of words that tells them apart. */
async function offerNames(file, rows) {
  const columns = Object.keys(rows[0]?.properties ?? {}).filter((name) => !OURS.test(name));
  const own = (name) => (OURS.test(name.slice(6).toLowerCase()) ? name.replace(/^input_/, "") : name);
  byId("id-column").append(new Option("id or number", ""), ...columns.map(own).map((name) => new Option(name, name)));
  byId("id-field").hidden = !columns.length;
  const values = (name) => rows.map((row) => row.properties[name]);
  const hasWords = (name) => values(name).some((value) => typeof value === "string" && /\p{L}/u.test(value));
  const usable = columns.filter((name) => hasWords(name) && new Set(values(name)).size === rows.length);
  const names = usable.find((name) => /name/i.test(name)) ?? usable[0];
  if (names && !hasWords("id")) {
    byId("id-column").value = own(names);
    await askFile(file, true);
  }
}

async function askAgain() {
  const above = byId("threshold").value === "" ? undefined : byId("threshold").valueAsNumber;
  const next = { group: byId("group").value.trim().replace(/^everyone$/i, "") || undefined, above };
  try {
    await post("api/zones", { features: { type: "FeatureCollection", features: [] }, ...next }); // refuses a bad group
    const answers = await Promise.all(questions.map((question) => question.ask(next)));
    const position = allRows().indexOf(current);
    questions.forEach((question, index) => (question.rows = answers[index].features));
    options = next;
    await show(allRows()[position]);
  } catch (error) {
    [byId("group").value, byId("threshold").value] = [options.group ?? "", options.above ?? ""];
    throw error;
  }
}

function save() {
  const threshold = options.above === undefined ? {} : { threshold: options.above };
  const rows = allRows().map((row) => ({ ...row, properties: { ...row.properties, ...threshold } }));
  return download(rows, `${info.name}_zones`, byId("format").value);
}

function listen() {
  const drawing = sketch((geometry) => inTurn(() => collect(askShape(geometry, { id: `Shape ${++made}` }))));
  map.on("click", (event) => {
    if (tool() === "polygon") drawing.add(event);
    else if (tool() === "point") inTurn(() => askPoint(event.latlng));
    else if (tool() === "pick") inTurn(() => askBoundary(event.latlng));
  });
  byId("tools").onchange = () => {
    drawing.cancel();
    for (const panel of document.querySelectorAll("[data-tool]")) panel.hidden = panel.dataset.tool !== tool();
  };
  byId("radius").onchange = () => inTurn(() => current && current === last.point?.rows[0] && askPoint(last.point.place, last.point));
  byId("group").onchange = byId("threshold").onchange = () => inTurn(askAgain);
  byId("boundaries").onchange = () => inTurn(showBoundaries);
  byId("download").onclick = () => inTurn(save);
  byId("clear").onclick = () => inTurn(() => ((questions = []), (last.file = null), show()));
  for (const id of ["catchment", "distance", "id-column", ...READING]) {
    byId(id).onchange = () => {
      byId("distance-field").hidden = !["buffer", "nearest-within"].includes(byId("catchment").value);
      inTurn(() => last.file && askFile(last.file.file, true));
    };
  }
  const take = (files) => {
    document.querySelector("[name=tool][value=file]").click();
    for (const file of files) inTurn(() => askFile(file, false));
  };
  byId("file").onchange = ({ target }) => (take([...target.files]), (target.value = ""));
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      if (name === "drop") take([...event.dataTransfer.files]);
    });
  }
}

inTurn(async () => {
  info = await get("api/info");
  document.title = `${info.name}: population estimates`;
  say("name", info.name.replace(/v(\d+)_(\d+)$/, "v$1.$2").replaceAll("_", " "));
  say("total", `${people(info.total.mean)} ${info.counted}`);
  speakOf(info.counted);
  say("total-range", `95% interval ${people(info.total.q025)} to ${people(info.total.q975)}`);
  if (info.verdict) showVerdict(info.verdict);
  const span = Math.max(info.bounds[2] - info.bounds[0], info.bounds[3] - info.bounds[1]); // degrees
  byId("radius").value = span > 0.5 ? 5 : 1;
  byId("file").accept = info.uploads.join(",");
  byId("pick-tool").hidden = !info.boundaries.length;
  byId("group-field").hidden = !info.bands.length && !info.groups.length;
  byId("groups").append(new Option("", "everyone"), ...info.groups.map((group) => new Option(groupName(group), group)));
  openMap(info);
  listen();
  await showBoundaries();
});
