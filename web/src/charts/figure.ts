/** A chart as a file for a paper: black on white, with axes, their names and a legend, in plain SVG. */
import { type Look, valueRange } from "./plot";
import { BAND_OPACITY, extent, type Line, outlines, type Point, type Range, stretches } from "./shapes";
import { logTicks, ticksOf } from "./ticks";

export interface Figure extends Look {
  lines: Line[];
  range?: Range | null;
  xLabel: string;
  yLabel: string;
}

const [WIDTH, HEIGHT, TOP, RIGHT, FOOT] = [560, 300, 14, 24, 48];
const [FONT_SIZE, LEGEND_ROW, SWATCH] = [13, 20, 30];
const FONT = "Helvetica, Arial, sans-serif";
const PNG_SCALE = 4;
// Beyond this height some browsers give an empty image.
const MOST_PIXELS = 16_000;

type Attributes = Record<string, string | number>;

function element(name: string, attributes: Attributes, ...children: (Element | string)[]) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  // XML has no way to write a control character.
  made.append(...children.map((child) => (typeof child === "string" ? child.replace(/\p{Cc}/gu, " ") : child)));
  return made;
}

function widthOf(text: string) {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  if (pen) pen.font = `${FONT_SIZE}px ${FONT}`;
  return Math.ceil(pen?.measureText(text).width ?? 0);
}

function draw(figure: Figure) {
  const { lines, log = false, range } = figure;
  const ends = lines.flatMap(({ x }) => [x[0] ?? [], x.at(-1) ?? []].flat());
  const [first, last] = range ?? (ends.length ? [Math.min(...ends), Math.max(...ends)] : [0, 1]);
  const [start, end] = first < last ? [first, last] : [first - 1, last + 1];
  const [low, high] = valueRange(figure, extent(lines, log, range));
  const xs = ticksOf(start, end);
  const ys = ticksOf(low, high);
  const yTicks = log ? logTicks(low, high) : ys.ticks;
  const yText = new Set(yTicks.map(figure.formatY)).size === yTicks.length ? figure.formatY : ys.text;
  const left = 36 + Math.max(...yTicks.map((tick) => widthOf(yText(tick))));
  const bend = log ? Math.log : Number;
  const across = (x: number) => +((WIDTH * (x - start)) / (end - start)).toFixed(2);
  const down = (y: number) => +((HEIGHT * (bend(high) - bend(y))) / (bend(high) - bend(low))).toFixed(2);
  const path = (points: Point[]) => `M${points.map(([x, y]) => `${across(x)} ${down(y)}`).join("L")}`;

  const curve = ({ x, color }: Line, y: number[], look: Attributes) =>
    stretches(x.length, (at) => Number.isFinite(bend(y[at] ?? NaN))).map((places) => {
      const points = places.map((at): Point => [x[at] ?? NaN, y[at] ?? NaN]);
      const [cx, cy] = points[0] ?? [NaN, NaN];
      return points.length > 1
        ? element("path", { d: path(points), fill: "none", stroke: color, "stroke-linejoin": "round", ...look })
        : element("circle", { cx: across(cx), cy: down(cy), r: 2.5, fill: color, ...look });
    });
  const band = (line: Line) =>
    outlines(line, low).map((points) =>
      element("path", {
        d: `${path(points)}Z`,
        fill: line.color,
        opacity: BAND_OPACITY,
        ...(points.length === 2 && { stroke: line.color, "stroke-width": 8 }),
      }),
    );
  const text = (words: string, attributes: Attributes) => element("text", attributes, words);

  const column = SWATCH + 18 + Math.max(0, ...lines.map(({ label }) => widthOf(label)));
  const columns = Math.max(1, Math.min(lines.length, Math.floor(WIDTH / column)));
  const legend = lines.map(({ label, color, spread }, place) => {
    const [x, y] = [(place % columns) * column, HEIGHT + FOOT + LEGEND_ROW * (Math.floor(place / columns) + 0.5)];
    const shade = { x, y: y - 6, width: SWATCH - 8, height: 12, fill: color, "fill-opacity": BAND_OPACITY };
    return element(
      "g",
      {},
      ...(spread ? [element("rect", shade)] : []),
      element("path", { d: `M${x} ${y}h${SWATCH - 8}`, stroke: color, "stroke-width": 2 }),
      text(label, { x: x + SWATCH, y: y + 4.5 }),
    );
  });

  const width = left + Math.max(WIDTH + RIGHT, column);
  const height = TOP + HEIGHT + FOOT + LEGEND_ROW * Math.ceil(lines.length / columns) + 6;
  const xTicks = figure.xLabel === "step" ? xs.ticks.filter(Number.isInteger) : xs.ticks;
  const svg = element(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT, "font-size": FONT_SIZE },
    element("title", {}, `${figure.yLabel} by ${figure.xLabel}`),
    element("clipPath", { id: "plot" }, element("rect", { x: -3, width: WIDTH + 6, height: HEIGHT })),
    element("rect", { width, height, fill: "#fff" }),
    element(
      "g",
      { transform: `translate(${left} ${TOP})` },
      element("path", { d: yTicks.map((tick) => `M0 ${down(tick)}h${WIDTH}`).join(""), stroke: "#e5e5e5" }),
      element(
        "g",
        { "clip-path": "url(#plot)" },
        ...lines.flatMap(band),
        ...lines.flatMap((line) => (line.raw ? curve(line, line.raw, { opacity: 0.2 }) : [])),
        ...lines.flatMap((line) => curve(line, line.y, { "stroke-width": 1.6 })),
      ),
      element("path", {
        d: [
          `M0 0V${HEIGHT}H${WIDTH}`,
          ...xTicks.map((tick) => `M${across(tick)} ${HEIGHT}v4`),
          ...yTicks.map((tick) => `M0 ${down(tick)}h-4`),
        ].join(""),
        fill: "none",
        stroke: "#000",
      }),
      ...xTicks.map((tick) => text(xs.text(tick), { x: across(tick), y: HEIGHT + 19, "text-anchor": "middle" })),
      ...yTicks.map((tick) => text(yText(tick), { x: -8, y: down(tick) + 4.5, "text-anchor": "end" })),
      text(figure.xLabel, { x: WIDTH / 2, y: HEIGHT + 38, "text-anchor": "middle" }),
      text(figure.yLabel, { transform: `translate(${17 - left} ${HEIGHT / 2}) rotate(-90)`, "text-anchor": "middle" }),
      ...legend,
    ),
  );
  return { file: new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }), width, height };
}

export const asSvg = (figure: Figure) => draw(figure).file;

export async function asPng(figure: Figure) {
  const { file, width, height } = draw(figure);
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const scale = Math.min(PNG_SCALE, MOST_PIXELS / Math.max(width, height));
  const canvas = new OffscreenCanvas(scale * width, scale * height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}
