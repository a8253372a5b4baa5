import { Group } from "@mantine/core";
import type { Schemas } from "../api/client";
import { colorAt } from "../charts/colors";
import { Swatch } from "../charts/Legend";
import { Panel } from "../components/layout";

const SIDE = 340;
const TICKS = [0, 0.2, 0.4, 0.6, 0.8, 1];
const down = (value: number) => SIDE * (1 - value);

export function Lines({ title, about, x_label, y_label, curves, diagonal }: Schemas["CurvesBlock"]) {
  return (
    <Panel title={title} about={about}>
      <svg
        className="plot"
        role="img"
        aria-label={title}
        viewBox={`-52 -12 ${SIDE + 64} ${SIDE + 56}`}
        textAnchor="middle"
        style={{ maxWidth: SIDE + 64 }}
      >
        {TICKS.map((tick) => (
          <g key={tick}>
            <path d={`M0 ${down(tick)}h${SIDE}M${SIDE * tick} 0v${SIDE}`} stroke="var(--line)" />
            <text x={SIDE * tick} y={SIDE + 16}>
              {tick}
            </text>
            <text x={-6} y={down(tick) + 4} textAnchor="end">
              {tick}
            </text>
          </g>
        ))}
        <text x={SIDE / 2} y={SIDE + 36}>
          {x_label}
        </text>
        <text transform={`translate(-40 ${SIDE / 2}) rotate(-90)`}>{y_label}</text>
        {diagonal && <path d={`M0 ${SIDE}L${SIDE} 0`} stroke="currentColor" strokeDasharray="4 4" />}
        {curves.map(({ name, x, y }, place) => (
          <polyline
            key={place}
            points={x.map((value, at) => `${SIDE * value},${down(y[at] ?? 0)}`).join(" ")}
            fill="none"
            stroke={colorAt(place)}
            strokeWidth={2}
            strokeLinejoin="round"
          >
            <title>{name}</title>
          </polyline>
        ))}
      </svg>
      <Group gap="2px 14px" justify="center" fz="xs" mt={4}>
        {curves.map(({ name, note }, place) => (
          <div key={place} className="caption">
            <Swatch place={place} /> {name} <b>{note}</b>
          </div>
        ))}
      </Group>
    </Panel>
  );
}
