const COLOURS: Record<string, string> = { "+": "finished", "-": "failed", "@": "running" };

/** A unified diff. */
export function Patch({ text, label }: { text: string; label: string }) {
  return (
    <pre className="terminal" style={{ maxHeight: 480 }} role="group" aria-label={label} tabIndex={0}>
      {text.split(/(?<=\n)/).map((line, place) => {
        const colour = COLOURS[line.charAt(0)];
        return (
          <span key={place} style={colour ? { color: `var(--${colour})` } : undefined}>
            {line}
          </span>
        );
      })}
    </pre>
  );
}
