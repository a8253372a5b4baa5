// Each holds its own on both the light and the dark panel.
const COLORS = [
  "#e8670f",
  "#3b82f6",
  "#12a58c",
  "#a05cf0",
  "#e3478b",
  "#b99406",
  "#1aa5d4",
  "#6b9f16",
  "#e04444",
  "#7d8798",
];
const GOLDEN_ANGLE = 137.5;

export const colorAt = (place: number) => COLORS[place] ?? `hsl(${(place * GOLDEN_ANGLE) % 360} 62% 52%)`;
