// The histogram of a zone's draws, and its age pyramid.

import { band, element, people, short } from "./text.js";

const WIDTH = 340;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const label = (x, y, text, more = {}) => shape("text", { x, y, "text-anchor": "middle", ...more }, text);

function figure(height, marks, caption) {
  const chart = shape("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": caption }, ...marks);
  return [chart, element("figcaption", {}, caption)];
}

/** A whole step of 1, 2 or 5 times a power of ten that cuts a span into at most `parts`. */
function roundStep(span, parts) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, span / parts)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * parts >= span);
}

export function histogram(draws, { q025, q975 }, threshold) {
  const sorted = [...draws].sort((a, b) => a - b);
  const outliers = Math.floor(sorted.length / 400); // a long tail would squeeze the rest into a few bars
  const low = sorted[outliers], high = sorted.at(-1 - outliers);
  const step = Math.ceil((high - low + 1) / 32);
  const counts = Array(Math.floor((high - low) / step) + 1).fill(0);
  for (const draw of sorted) if (draw >= low && draw <= high) counts[Math.floor((draw - low) / step)]++;
  const width = WIDTH / counts.length, base = 92, tallest = Math.max(...counts);
  const x = (value) => ((value - low + 0.5) / step) * width;
  const marks = counts.map((count, bin) => {
    const height = (count / tallest) * 76, middle = low + bin * step + (step - 1) / 2;
    const kind = middle >= q025 && middle <= q975 ? "inside" : "tail";
    return shape("rect", { class: kind, x: bin * width + 0.5, y: base - height, width: width - 1, height });
  });
  marks.push(shape("line", { class: "axis", x1: 0, x2: WIDTH, y1: base, y2: base }));
  const tick = roundStep(high - low, 6);
  for (let value = Math.ceil(low / tick) * tick; value <= high; value += tick) {
    marks.push(shape("line", { class: "axis", x1: x(value), x2: x(value), y1: base, y2: base + 4 }));
    marks.push(label(x(value), base + 16, high < 1e5 || tick < high / 1000 ? people(value) : short(value)));
  }
  if (threshold >= low && threshold <= high) {
    marks.push(shape("line", { class: "threshold", x1: x(threshold), x2: x(threshold), y1: 13, y2: base }));
    marks.push(label(x(threshold), 9, people(threshold), { class: "warm" }));
  }
  return figure(base + 20, marks, "Taller bars are likelier numbers. Dark bars are the 95% interval.");
}

export function pyramid(rows) {
  const bars = rows.map((row) => ({ ...row, ...band(row.group) }));
  const ages = [...new Map(bars.sort((a, b) => b.first - a.first).map((bar) => [bar.ages, bar])).keys()];
  const bySex = bars.some((bar) => bar.sex), middle = bySex ? WIDTH / 2 : 22, gap = 22;
  const pitch = Math.min(18, 200 / ages.length), top = 16, base = top + pitch * ages.length;
  const most = Math.max(1, ...bars.map((bar) => Math.max(bar.q975, bar.mean)));
  const x = (value, sex) => middle + (sex === "m" ? -1 : 1) * (gap + (value / most) * (WIDTH - middle - gap));
  const every = Math.ceil(11 / pitch);
  const marks = ages.flatMap((text, row) => (row % every ? [] : [label(middle, top + (row + 0.5) * pitch + 3.5, text)]));
  for (const { sex, ages: own, mean, q025, q975, group } of bars) {
    const y = top + (ages.indexOf(own) + 0.5) * pitch, ends = [x(0, sex), x(mean, sex)];
    const box = { x: Math.min(...ends), width: Math.abs(ends[1] - ends[0]), y: y - pitch * 0.43, height: pitch * 0.86 };
    const title = shape("title", {}, `${group}: ${people(mean)} (${people(q025)} to ${people(q975)})`);
    marks.push(shape("rect", { class: sex || "both", ...box }, title));
    marks.push(shape("line", { class: "whisker", x1: x(q025, sex), x2: x(q975, sex), y1: y, y2: y }));
  }
  for (const sex of bySex ? ["m", "f"] : [""]) {
    marks.push(label(x(most / 2, sex), 10, { m: "Male", f: "Female", "": "People" }[sex]));
    marks.push(shape("line", { class: "axis", x1: x(0, sex), x2: x(most, sex), y1: base + 1, y2: base + 1 }));
    for (let value = 0; value <= most; value += roundStep(most, 4)) marks.push(label(x(value, sex), base + 14, short(value)));
  }
  return figure(base + 18, [...marks, label(middle, 10, "Age")], "Everyone, by age. Lines are 95% intervals.");
}
