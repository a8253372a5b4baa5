/** What a run logged under a name at several steps. */
import { Slider, Text } from "@mantine/core";
import type { ReactNode } from "react";
import { Panel, Tiles } from "../components/layout";
import { whole } from "../lib/format";
import { useChoice } from "../lib/hooks";

interface Logged {
  name: string;
  step: number;
}

interface Props<T> {
  of: T[];
  draw: (logged: T) => ReactNode;
}

export function Sequences<T extends Logged>({ of, draw, width }: Props<T> & { width: number }) {
  return (
    <Tiles width={width}>
      {[...Map.groupBy(of, ({ name }) => name)].map(([name, logged]) => (
        <Sequence key={name} of={logged} draw={draw} />
      ))}
    </Tiles>
  );
}

/** It shows the newest, until the slider is moved back. */
function Sequence<T extends Logged>({ of, draw }: Props<T>) {
  const [chosen, setChosen] = useChoice(`at.${of[0]?.name}`, Infinity);
  const last = of.length - 1;
  const place = chosen in of ? chosen : last;
  const shown = of[place] as T;
  return (
    <Panel
      title={shown.name}
      actions={
        <Text size="xs" c="dimmed">
          step {whole(shown.step)}
        </Text>
      }
    >
      {draw(shown)}
      {last > 0 && (
        <Slider
          mt="sm"
          size="sm"
          max={last}
          label={null}
          thumbLabel={`Step of ${shown.name}`}
          value={place}
          onChange={(next) => setChosen(next === last ? Infinity : next)}
        />
      )}
    </Panel>
  );
}
