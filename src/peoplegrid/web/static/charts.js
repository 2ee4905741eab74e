// The histogram of a zone's draws, and its age pyramid.

import { element } from "./dom.js";
import { interval, people, short, tr } from "./text.js";

const WIDTH = 340;

/** @typedef {Record<string, string | number>} Attributes */

/** @param {string} tag @param {Attributes} attributes @param {...(Node | string)} children */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {number} x @param {number} y @param {string} text @param {Attributes} more */
const label = (x, y, text, more = {}) => shape("text", { x, y, "text-anchor": "middle", ...more }, text);

/** @param {number} height @param {Node[]} marks @param {string} caption */
function figure(height, marks, caption) {
  const chart = shape(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": caption },
    ...marks,
  );
  return [chart, element("figcaption", {}, caption)];
}

/** A whole step of 1, 2 or 5 times a power of ten that cuts a span into at most `parts`.
 * @param {number} span @param {number} parts */
function roundStep(span, parts) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, span / parts)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * parts >= span) ?? span;
}

/** The parts of a band's name, such as f15_19 or m80plus. @param {string} name */
function band(name) {
  const [, sex, first = "0", last] = name.match(/^([fm]?)(\d+)?(?:_(\d+))?/) ?? [];
  const closed = first === last ? first : `${first}–${last}`;
  return { sex, first: Number(first), ages: last === undefined ? `${first}+` : closed };
}

/** @param {number[]} draws @param {Summary} zone @param {number} [threshold] */
export function histogram(draws, { q025, q975 }, threshold) {
  const sorted = [...draws].sort((a, b) => a - b);
  const outliers = Math.floor(sorted.length / 400); // a long tail would squeeze the rest into a few bars
  const low = sorted[outliers],
    high = sorted[sorted.length - 1 - outliers];
  const step = Math.ceil((high - low + 1) / 32);
  const counts = Array(Math.floor((high - low) / step) + 1).fill(0);
  for (const draw of sorted) if (draw >= low && draw <= high) counts[Math.floor((draw - low) / step)]++;
  const width = WIDTH / counts.length,
    base = 92,
    tallest = Math.max(...counts);
  const x = (/** @type {number} */ value) => ((value - low + 0.5) / step) * width;
  const marks = counts.map((count, bin) => {
    const height = (count / tallest) * 76,
      middle = low + bin * step + (step - 1) / 2;
    const kind = middle >= q025 && middle <= q975 ? "inside" : "tail";
    return shape("rect", { class: kind, x: bin * width + 0.5, y: base - height, width: width - 1, height });
  });
  marks.push(shape("line", { class: "axis", x1: 0, x2: WIDTH, y1: base, y2: base }));
  const tick = roundStep(high - low, 6);
  for (let value = Math.ceil(low / tick) * tick; value <= high; value += tick) {
    marks.push(shape("line", { class: "axis", x1: x(value), x2: x(value), y1: base, y2: base + 4 }));
    marks.push(label(x(value), base + 16, high < 1e5 || tick < high / 1000 ? people(value) : short(value)));
  }
  if (threshold !== undefined && threshold >= low && threshold <= high) {
    marks.push(shape("line", { class: "threshold", x1: x(threshold), x2: x(threshold), y1: 13, y2: base }));
    marks.push(label(x(threshold), 9, people(threshold), { class: "warm" }));
  }
  return figure(base + 20, marks, tr("Taller bars are likelier numbers. Dark bars are the 95% interval."));
}

/** @param {Summary[]} rows */
export function pyramid(rows) {
  const bars = rows.map((row) => ({ ...row, mean: row.mean ?? 0, ...band(row.group ?? "") }));
  const ages = [...new Map(bars.sort((a, b) => b.first - a.first).map((bar) => [bar.ages, bar])).keys()];
  const bySex = bars.some((bar) => bar.sex),
    middle = bySex ? WIDTH / 2 : 22,
    gap = 22;
  const pitch = Math.min(18, 200 / ages.length),
    top = 16,
    base = top + pitch * ages.length;
  const most = Math.max(1, ...bars.map((bar) => Math.max(bar.q975, bar.mean)));
  const x = (/** @type {number} */ value, /** @type {string} */ sex) =>
    middle + (sex === "m" ? -1 : 1) * (gap + (value / most) * (WIDTH - middle - gap));
  const every = Math.ceil(11 / pitch);
  const marks = ages.flatMap((text, row) =>
    row % every ? [] : [label(middle, top + (row + 0.5) * pitch + 3.5, text)],
  );
  for (const bar of bars) {
    const { sex, ages: own, mean, q025, q975 } = bar;
    const y = top + (ages.indexOf(own) + 0.5) * pitch,
      ends = [x(0, sex), x(mean, sex)];
    const box = { x: Math.min(...ends), width: Math.abs(ends[1] - ends[0]), y: y - pitch * 0.43, height: pitch * 0.86 };
    const title = shape("title", {}, `${own}: ${people(mean)} (${interval(bar)})`);
    marks.push(shape("rect", { class: sex || "both", ...box }, title));
    marks.push(shape("line", { class: "whisker", x1: x(q025, sex), x2: x(q975, sex), y1: y, y2: y }));
  }
  for (const sex of bySex ? ["m", "f"] : [""]) {
    marks.push(label(x(most / 2, sex), 10, { m: tr("Male"), f: tr("Female") }[sex] ?? tr("People")));
    marks.push(shape("line", { class: "axis", x1: x(0, sex), x2: x(most, sex), y1: base + 1, y2: base + 1 }));
    for (let value = 0; value <= most; value += roundStep(most, 4))
      marks.push(label(x(value, sex), base + 14, short(value)));
  }
  return figure(base + 18, [...marks, label(middle, 10, tr("Age"))], tr("Everyone, by age. Lines are 95% intervals."));
}
