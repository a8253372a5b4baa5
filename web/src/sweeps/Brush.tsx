import { type KeyboardEvent, type PointerEvent, useState } from "react";
import type { Scale } from "./scales";

/** The stretch of an axis that is chosen, as two places on it. */
export type Stretch = [number, number];

interface Props {
  title: string;
  scale: Scale;
  height: number;
  value?: Stretch;
  onChange: (stretch?: Stretch) => void;
}

// Where the keys stop, in addition to the ticks.
const STEPS = Array.from({ length: 21 }, (_, step) => step / 20);

/** Chooses a stretch of an axis that runs from `height` up to 0: by a drag along it, or by the keys at either end. */
export function Brush({ title, scale, height, value, onChange }: Props) {
  const [from, setFrom] = useState<number | null>(null);
  const [low, high] = value ? [Math.max(0, Math.min(...value)), Math.min(1, Math.max(...value))] : [0, 1];
  const y = (place: number) => height * (1 - place);
  const placeAt = ({ clientY, currentTarget }: PointerEvent<SVGRectElement>) =>
    1 - (clientY - (currentTarget.getScreenCTM()?.f ?? 0)) / height;

  const stops = scale.choices ?? STEPS;
  const end = (name: string, place: number, [least, most]: Stretch, moved: (to: number) => Stretch) => {
    const steer = (event: KeyboardEvent) => {
      const [up, down] = [stops.find((stop) => stop > place) ?? 1, stops.findLast((stop) => stop < place) ?? 0];
      const to = { ArrowUp: up, ArrowRight: up, ArrowDown: down, ArrowLeft: down, Home: 0, End: 1 }[event.key];
      if (to === undefined || event.altKey) return;
      event.preventDefault();
      const next = moved(Math.min(most, Math.max(least, to)));
      onChange(next[0] > 0 || next[1] < 1 ? next : undefined);
    };
    return (
      <rect
        className="end"
        x={-7}
        y={y(place) - 2}
        width={14}
        height={4}
        rx={2}
        role="slider"
        tabIndex={0}
        aria-label={`${name} ${title}`}
        aria-orientation="vertical"
        aria-valuenow={Math.round(100 * place)}
        onKeyDown={steer}
      />
    );
  };

  return (
    <>
      {value && <rect className="brush" x={-7} width={14} rx={3} y={y(high)} height={Math.max(1, y(low) - y(high))} />}
      <rect
        className="grip"
        x={-16}
        width={32}
        y={-14}
        height={height + 28}
        onPointerDown={(event) => {
          event.currentTarget.setPointerCapture(event.pointerId);
          setFrom(placeAt(event));
          onChange(undefined);
        }}
        onPointerMove={(event) => from !== null && onChange([from, placeAt(event)])}
        onLostPointerCapture={() => setFrom(null)}
      />
      {end("Highest", high, [low, 1], (to) => [low, to])}
      {end("Lowest", low, [0, high], (to) => [to, high])}
    </>
  );
}
