import { useQuery } from "@tanstack/react-query";
import { ImageOff } from "lucide-react";
import { address, answer, api, type RunDetail, type Schemas } from "../api/client";
import { useDatasets } from "../api/queries";
import { Empty, Loaded } from "../components/layout";
import { ClassLegend } from "../datasets/ClassLegend";
import { Picture, useGallery } from "../datasets/images";
import { Sequences } from "./Sequences";

const useImages = (run: RunDetail) =>
  useQuery({
    queryKey: ["images", run.id],
    queryFn: () => answer(api.GET("/api/runs/{run}/images", { params: { path: { run: run.id } } })),
    meta: { follows: [`run ${run.id}`], pace: 1000 },
  });

/** A data run's answers for a few validation images. Only some tasks log them. */
export function Samples({ run }: { run: RunDetail }) {
  const { data = [] } = useImages(run);
  const dataset = useDatasets().data?.find(({ id }) => id === run.dataset);
  return (
    data.length > 0 && (
      <div>
        {dataset && <Colours dataset={dataset.id} />}
        <Sequences of={data} width={340} draw={(image) => <Logged run={run.id} image={image} />} />
      </div>
    )
  );
}

function Colours({ dataset }: { dataset: string }) {
  const legend = useGallery(dataset, "train", { limit: 1 }).data?.legend;
  return legend && <ClassLegend entries={legend} />;
}

export function Images({ run }: { run: RunDetail }) {
  return (
    <Loaded query={useImages(run)}>
      {(all) =>
        all.length ? (
          <Sequences of={all} width={280} draw={(image) => <Logged run={run.id} image={image} />} />
        ) : (
          <Empty icon={ImageOff} title="No images were logged">
            Your code can show samples here with run.log_image(name, image).
          </Empty>
        )
      }
    </Loaded>
  );
}

function Logged({ run, image: { id, name, step } }: { run: string; image: Schemas["LoggedImage"] }) {
  const src = address(["runs", run, "images", id]);
  return (
    <a href={src} target="_blank" style={{ display: "block" }}>
      <Picture src={src} alt={`${name} at step ${step}`} wide />
    </a>
  );
}
