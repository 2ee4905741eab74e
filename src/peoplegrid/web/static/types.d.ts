// The shapes of the page's data. Only the type checker reads this file.

/** A file as the API takes it. It is read once, so it does not matter what becomes of it on disk. */
interface Attached {
  filename: string;
  content: string;
}

type Mode = "own" | "buffer" | "nearest" | "friction" | "land_cover";
type Reading = "layer" | "encoding" | "crs" | "decimal" | "x" | "y";
type Attachment = "friction" | "land_cover" | "speeds" | "roads" | "within";

/** A point, a drawn shape, a boundary or a file, with all that decides its rows. It is replaced, never changed. */
interface Question {
  key: string;
  kind: "point" | "drawn" | "boundary" | "file";
  /** The file's name, or the kind of boundary. */
  source: string;
  features: Attached | GeoJSON.Feature;
  mode: Mode;
  metres?: number;
  minutes?: number;
  attached: Partial<Record<Attachment, Attached>>;
  /** How to read a file. It has a key for each field that a refusal has called for. */
  reading: Partial<Record<Reading, string>>;
  layers?: string[];
  columns?: string[];
  /** Whether a file holds only points. Undefined until it has been read. */
  points?: boolean;
  id?: string[];
  /** The column of names beside the ids. */
  name?: string;
  /** The values of each column that has few. */
  values?: Record<string, string[]>;
  /** The values to keep, by column. Null keeps all of them. */
  where: Record<string, string[] | null>;
  /** What catchments stay inside: "none", "file", or "run:" and a key of the run's zones. Undefined until chosen. */
  within?: string;
  /** The numbers of the features that were removed. Unlike ids, they hold however the rows are named. */
  removed: number[];
  /** The names that were given to rows, by the numbers of their features. */
  renamed: Record<number, string>;
}

/** What applies to every row. */
interface Settings {
  group?: string;
  year?: number;
  above?: number;
}

/** All that the user has asked, which is what a reload and Undo bring back. */
interface Work {
  questions: Question[];
  settings: Settings;
  /** How many points and shapes have been numbered. */
  made: number;
}

interface Summary {
  id: string;
  /** That of one of the run's zones, if its id is a code. */
  name?: string;
  group?: string;
  counted?: string;
  date?: string;
  mean: number | null;
  q025: number;
  q975: number;
  p_above?: number | null;
  /** The notes of the workbook's plan, and whether one of them is a warning. */
  remarks: string;
  warns: boolean;
  /** The numbers of its features. */
  members: number[];
  /** The larger areas with which its id starts. */
  prefix: string;
  reached: boolean;
  /** The point that a catchment was made from. */
  site_lon?: number | null;
  site_lat?: number | null;
  /** A point inside it. */
  label_lon: number | null;
  label_lat: number | null;
}

type Zone = GeoJSON.Feature<GeoJSON.Geometry | null, Summary>;

interface Row {
  question: Question;
  id: string;
  /** With its larger areas, and without them. */
  name: string;
  ownName: string;
  /** The note that it overlaps a row of another question, if it does. */
  overlap?: string;
  zone: Zone;
}

interface Layer {
  name: string;
  title: string;
  unit: string;
  breaks: number[];
  colours: string[];
}

interface Info {
  name: string;
  about: { title: string; publisher?: string; licence?: string; contact?: string };
  bounds: [number, number, number, number];
  cell_metres: number;
  total: Summary;
  verdict: { grade: string; headline: string; advice: string; concerns: string[] };
  offered_groups: Record<string, string>;
  bands: string[];
  date: string | null;
  last_year: number | null;
  unsettled_colour: string;
  layers: Layer[];
  boundaries: string[];
  base_map: { url: string; credit: string } | null;
  uploads: string[];
  limits: Record<string, number>;
}
