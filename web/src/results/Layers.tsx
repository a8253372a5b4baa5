import { SegmentedControl, Text } from "@mantine/core";
import type { Schemas } from "../api/client";
import { Panel, Tiles } from "../components/layout";
import { Picture, pngAddress } from "../datasets/images";
import { count, number, percent } from "../lib/format";
import { useChoice } from "../lib/hooks";

export function Layers({ layers }: { layers: Schemas["LayerView"][] }) {
  const [chosen, setSide] = useChoice("layers", "activations");
  const side = chosen === "weights" ? chosen : "activations";
  return (
    <Panel
      title="Layers"
      about="In the order in which the image passes through them"
      actions={
        <SegmentedControl
          size="xs"
          tt="capitalize"
          aria-label="Show"
          data={["activations", "weights"]}
          value={side}
          onChange={setSide}
        />
      }
    >
      <Tiles width={150}>
        {layers.map((layer, place) => {
          const tensor = layer[side];
          return (
            tensor && (
              <div key={place}>
                <Text size="xs" truncate mb={4} title={count(layer.parameters, "parameter")}>
                  <b>{layer.name}</b> {layer.kind}{" "}
                  <Text span inherit c="dimmed">
                    {tensor.shape.join("×")}
                  </Text>
                </Text>
                <Picture src={pngAddress(tensor.picture)} alt={`The ${side} of ${layer.name}`} />
                <Histogram of={tensor} />
                <Text size="xs" c="dimmed">
                  {number(tensor.mean, 2)} ± {number(tensor.std, 2)} · {percent(tensor.zeros, 0)} zeros
                </Text>
              </div>
            )
          );
        })}
      </Tiles>
    </Panel>
  );
}

function Histogram({ of: { histogram, min, max } }: { of: Schemas["TensorView"] }) {
  const highest = Math.max(1, ...histogram);
  return (
    <svg
      viewBox={`0 0 ${histogram.length} 1`}
      preserveAspectRatio="none"
      width="100%"
      height={26}
      style={{ marginTop: 6 }}
      role="img"
    >
      <title>{`Values from ${number(min)} to ${number(max)}`}</title>
      {histogram.map((values, bin) => (
        <rect key={bin} x={bin} y={1 - values / highest} width={0.85} height={values / highest} fill="var(--running)" />
      ))}
    </svg>
  );
}
