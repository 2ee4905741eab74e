// Reading the files that are dropped or chosen.

import { tr } from "./text.js";

export const SHAPEFILE = [".shp", ".shx", ".dbf", ".prj", ".cpg"];
const BESIDE_A_SHAPEFILE = /\.(shp|shx|dbf|prj|cpg|sbn|sbx|qix|qpj|qmd|qml|shp\.xml)$/i;

/** The files, with the parts of each shapefile as one zip. @param {File[]} files */
export async function gathered(files) {
  const stem = (/** @type {File} */ file) => file.name.replace(BESIDE_A_SHAPEFILE, "");
  const parts = files.filter((file) => BESIDE_A_SHAPEFILE.test(file.name));
  const whole = files.filter((file) => !parts.includes(file));
  for (const name of new Set(parts.map(stem))) {
    const own = parts.filter((file) => stem(file) === name);
    if (!SHAPEFILE.slice(0, 3).every((end) => own.some((file) => file.name.toLowerCase().endsWith(end)))) {
      throw new Error(tr("A shapefile is several files. Choose {name}.shp, .shx, .dbf and .prj together.", { name }));
    }
    whole.push(new File(await zipped(own), `${name}.zip`));
  }
  return whole;
}

/** @param {File} file @param {Info} info @returns {Promise<Attached>} */
export function attached(file, info) {
  const most = info.limits.bytes * 0.75; // base64 adds a third
  return new Promise((resolve, reject) => {
    if (file.size > most)
      throw new Error(tr("{name} is past the limit of {n} MB.", { name: file.name, n: most / 1e6 }));
    const reader = new FileReader();
    reader.onload = () => resolve({ filename: file.name, content: String(reader.result).split("base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error(tr("{name} cannot be read. Choose it again.", { name: file.name })));
    reader.readAsDataURL(file);
  });
}

/** The pieces of a zip archive without compression, laid out as in PKWARE's APPNOTE. @param {File[]} files */
async function zipped(files) {
  const entries = [];
  const directory = [];
  let offset = 0;
  for (const file of files) {
    const name = new TextEncoder().encode(file.name);
    const content = new Uint8Array(await file.arrayBuffer());
    const [version, namesInUtf8, firstDayOf1980] = [20, 0x800, 33];
    const about = [
      Uint16Array.of(version, namesInUtf8, 0, 0, firstDayOf1980),
      Uint32Array.of(crc32(content), content.length, content.length),
      Uint16Array.of(name.length, 0),
    ];
    entries.push(Uint32Array.of(0x04034b50), ...about, name, content);
    directory.push(Uint32Array.of(0x02014b50), Uint16Array.of(version), ...about);
    directory.push(new Uint8Array(10), Uint32Array.of(offset), name);
    offset += 30 + name.length + content.length;
  }
  const size = new Blob(directory).size;
  const end = [Uint32Array.of(0x06054b50), Uint16Array.of(0, 0, files.length, files.length)];
  return [...entries, ...directory, ...end, Uint32Array.of(size, offset), Uint16Array.of(0)];
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? (value >>> 1) ^ 0xedb88320 : value >>> 1;
  return value;
});

/** @param {Uint8Array} bytes */
const crc32 = (bytes) => ~bytes.reduce((crc, byte) => (crc >>> 8) ^ CRC_TABLE[(crc ^ byte) & 255], -1) >>> 0;
