import { Slider, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { ImageOff } from "lucide-react";
import { useState } from "react";
import { address, answer, api, type RunDetail, type Schemas } from "../api/client";
import { Empty, Loaded, Panel, Tiles } from "../components/layout";
import { Picture } from "../datasets/images";
import { whole } from "../lib/format";

export function Images({ run }: { run: RunDetail }) {
  const images = useQuery({
    queryKey: ["images", run.id],
    queryFn: () => answer(api.GET("/api/runs/{run}/images", { params: { path: { run: run.id } } })),
    meta: { follows: [`run ${run.id}`], pace: 1000 },
  });
  return (
    <Loaded query={images}>
      {(all) =>
        all.length ? (
          <Tiles width={280}>
            {[...Map.groupBy(all, ({ name }) => name)].map(([name, logged]) => (
              <Sequence key={name} run={run.id} logged={logged} />
            ))}
          </Tiles>
        ) : (
          <Empty icon={ImageOff} title="No images were logged">
            Your code can show samples here with run.log_image(name, image).
          </Empty>
        )
      }
    </Loaded>
  );
}

/** It shows the newest, until the slider is moved back. */
function Sequence({ run, logged }: { run: string; logged: Schemas["LoggedImage"][] }) {
  const [chosen, setChosen] = useState(Infinity);
  const last = logged.length - 1;
  const place = Math.min(chosen, last);
  const { id, name, step } = logged[place] as Schemas["LoggedImage"];
  const src = address(["runs", run, "images", id]);
  return (
    <Panel
      title={name}
      actions={
        <Text size="xs" c="dimmed">
          step {whole(step)}
        </Text>
      }
    >
      <a href={src} target="_blank">
        <Picture src={src} alt={`${name} at step ${step}`} />
      </a>
      {last > 0 && (
        <Slider
          mt="sm"
          size="sm"
          max={last}
          label={null}
          thumbLabel={`Step of ${name}`}
          value={place}
          onChange={(next) => setChosen(next === last ? Infinity : next)}
        />
      )}
    </Panel>
  );
}
