import { useComputedColorScheme } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { type KeyboardEvent, useEffectEvent, useLayoutEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import uPlot from "uplot";
import { announce } from "../lib/announce";
import { cursorAfter, rangeAfter } from "./keys";
import { axesOf, drawBands, drawMarks, type Look, nearest, seriesOf, tableOf, valueRange } from "./plot";
import { extent, type Line, type Range } from "./shapes";

interface Props extends Look {
  /** What the chart shows, in words. */
  label: string;
  lines: Line[];
  height: number;
  range?: Range | null;
  onZoom?: (range: Range | null) => void;
}

const MOST_READ_OUT = 8;
const LEAST_DRAG_PIXELS = 5;
const NO_CURSOR = { left: -10, top: -10 };

export function Chart(props: Props) {
  const { lines, height, label, onZoom, log = false, inSeconds = false } = props;
  const [start, end] = props.range ?? [];
  const { ref: frame, width } = useElementSize<HTMLDivElement>();
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [cursor, setCursor] = useState<Cursor | null>(null);
  const isDark = useComputedColorScheme("light", { getInitialValueInEffect: false }) === "dark";
  const latest = useRef(props);
  useLayoutEffect(() => void (latest.current = props));

  const create = useEffectEvent((target: HTMLElement) => {
    const options: uPlot.Options = {
      width: target.clientWidth,
      height,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      series: seriesOf(lines),
      axes: axesOf(() => latest.current, isDark),
      scales: {
        x: {
          time: props.clock ?? false,
          range: (_, low, high) => latest.current.range ?? (low === high ? [low - 1, high + 1] : [low, high]),
        },
        y: {
          distr: log ? 3 : 1,
          range: () => valueRange(latest.current, extent(latest.current.lines, log, latest.current.range)),
        },
      },
      cursor: {
        left: plot.current?.cursor.left ?? NO_CURSOR.left,
        top: plot.current?.cursor.top ?? NO_CURSOR.top,
        y: false,
        points: { show: false },
        drag: { x: Boolean(onZoom), y: false, setScale: false },
        bind: { dblclick: () => null },
      },
      hooks: {
        drawAxes: [(self) => drawBands(self, latest.current.lines)],
        draw: [(self) => drawMarks(self, latest.current.lines, latest.current)],
        setCursor: [(self) => setCursor(cursorOf(self))],
        setSelect: [
          (self) => {
            const { left, width } = self.select;
            if (width >= LEAST_DRAG_PIXELS)
              latest.current.onZoom?.([self.posToVal(left, "x"), self.posToVal(left + width, "x")]);
            self.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          },
        ],
      },
    };
    return new uPlot(options, undefined, target);
  });

  // uPlot takes new data and sizes cheaply, but has to be made anew for other lines, scales or colours.
  const shape = JSON.stringify([seriesOf(lines), log, inSeconds, isDark]);
  // Made before the browser paints: the observed width comes frames later, and a drag begun by then would be lost.
  useLayoutEffect(() => {
    if (!holder.current) return;
    const made = (plot.current = create(holder.current));
    return () => made.destroy();
  }, [shape]);
  useLayoutEffect(() => plot.current?.setData(tableOf(lines, log)), [shape, lines, log, start, end]);
  useLayoutEffect(() => {
    const size = { width: holder.current?.clientWidth ?? 0, height };
    if (plot.current?.width !== size.width || plot.current.height !== height) plot.current?.setSize(size);
  }, [width, height]);

  const steer = (event: KeyboardEvent) => {
    if (!plot.current || event.ctrlKey || event.metaKey || event.altKey) return;
    // Where all lines are read out, these have nothing to choose and go on scrolling the view.
    if (lines.length <= MOST_READ_OUT && ["ArrowUp", "ArrowDown"].includes(event.key)) return;
    const cursor = event.shiftKey ? undefined : cursorAfter(event.key, plot.current, lines);
    const range = rangeAfter(event.key, plot.current, Boolean(props.range));
    if (cursor) {
      flushSync(() => plot.current?.setCursor(cursor));
      announce(event.currentTarget.querySelector<HTMLElement>(".readout")?.innerText);
    } else if (range !== undefined) onZoom?.(range);
    else return;
    event.preventDefault();
  };

  return (
    <div
      ref={frame}
      className="chart"
      style={{ height }}
      role="img"
      aria-label={label}
      tabIndex={0}
      data-keys={onZoom ? "← → values · + − zoom · Shift ← → move · 0 all" : "← → values"}
      onBlur={() => plot.current?.setCursor(NO_CURSOR)}
      onKeyDown={steer}
      onDoubleClick={() => onZoom?.(null)}
    >
      <div ref={holder} style={{ position: "absolute", width: "100%" }} />
      {cursor && <Readout cursor={cursor} {...props} />}
    </div>
  );
}

interface Cursor {
  x: number;
  y: number;
  slack: number;
  isLeft: boolean;
}

function cursorOf(plot: uPlot): Cursor | null {
  const { left = -1, top = 0 } = plot.cursor;
  if (left < 0) return null;
  const x = plot.posToVal(left, "x");
  return {
    x,
    y: plot.posToVal(top, "y"),
    slack: plot.posToVal(left + 30, "x") - x,
    isLeft: left < plot.over.clientWidth / 2,
  };
}

/** The values under the cursor. Of many lines, those nearest to it. One that is from another place says from which. */
function Readout({ cursor, lines, formatX, formatY }: Props & { cursor: Cursor }) {
  const distance = (y: number) => Math.abs(y - cursor.y) || 0;
  const hits = lines
    .map((line) => ({ line, at: nearest(line, cursor.x, cursor.slack) }))
    .filter(({ at }) => at >= 0)
    .map(({ line, at }) => ({ line, at, x: line.x[at] ?? NaN, y: line.y[at] ?? NaN }))
    .sort((a, b) => distance(a.y) - distance(b.y))
    .slice(0, MOST_READ_OUT);
  const [here] = hits.map(({ x }) => x).sort((a, b) => Math.abs(a - cursor.x) - Math.abs(b - cursor.x));
  if (here === undefined) return null;
  return (
    <div className="readout" style={cursor.isLeft ? { right: 0 } : { left: 48 }}>
      <div>{formatX(here)}</div>
      {hits
        .toSorted((a, b) => b.y - a.y)
        .map(({ line, at, x, y }, place) => (
          <div key={place}>
            <span className="swatch" style={{ color: line.color }} />
            <b>{formatY(y)}</b>
            {line.spread && <span>± {formatY(line.spread[at] ?? NaN)}</span>}
            {line.raw && <span>({formatY(line.raw[at] ?? NaN)})</span>}
            {formatX(x) !== formatX(here) && <i>at {formatX(x)}</i>}
            {(lines.length > 1 || line.spread) && <span className="clip">{line.label}</span>}
          </div>
        ))}
    </div>
  );
}
