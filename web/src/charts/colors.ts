// The server's, which its reports draw with too.
const COLORS = document.querySelector("meta[name=palette]")?.getAttribute("content")?.split(" ") ?? [];
const GOLDEN_ANGLE = 137.5;

// With commas, which the programs that open a saved SVG insist on.
export const colorAt = (place: number) => COLORS[place] ?? `hsl(${(place * GOLDEN_ANGLE) % 360}, 62%, 52%)`;
