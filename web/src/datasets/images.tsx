/** A dataset's images on screen. */
import { Modal, SimpleGrid, Text, UnstyledButton } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { address, answer, api, type Dataset, type Schemas } from "../api/client";
import { Tiles } from "../components/layout";
import type { operations } from "../generated/api";
import { sum } from "../lib/format";

export const SPLITS = ["train", "val", "test"] as const;
export type Split = (typeof SPLITS)[number];

export type Shown = Schemas["GalleryImage"] & { caption: ReactNode };

export const imagesIn = (dataset: Dataset, splits: readonly Split[] = SPLITS) =>
  sum(splits.flatMap((split) => Object.values(dataset.counts[split] ?? {})));

/** At its stored size. */
export const imageAddress = (dataset: string, split: Split, index: number) =>
  address(["datasets", dataset, "images", split, index]);

export const pngAddress = (base64: string) => `data:image/png;base64,${base64}`;

export const useGallery = (
  dataset: string,
  split: Split,
  query: operations["list_dataset_images"]["parameters"]["query"],
) =>
  useQuery({
    queryKey: ["gallery", dataset, split, query],
    queryFn: async () => ({
      split,
      ...(await answer(
        api.GET("/api/datasets/{dataset}/{split}/images", { params: { path: { dataset, split }, query } }),
      )),
    }),
    placeholderData: keepPreviousData,
  });

export function Picture({ src, alt }: { src: string; alt: string }) {
  // Blurring a digit of eight pixels would hide what the model really sees.
  return (
    <img
      className="picture"
      src={src}
      alt={alt}
      loading="lazy"
      onLoad={({ currentTarget: image }) => image.toggleAttribute("data-small", image.naturalWidth <= 64)}
    />
  );
}

export function Sample({ dataset, images = 4 }: { dataset: Dataset; images?: number }) {
  const gallery = useGallery(dataset.id, "train", { limit: images });
  return (
    <SimpleGrid cols={images} spacing={6} style={{ aspectRatio: images }}>
      {!gallery.isPlaceholderData &&
        gallery.data?.images.map(({ index, label, thumbnail }) => <Picture key={index} src={thumbnail} alt={label} />)}
    </SimpleGrid>
  );
}

/** A click enlarges an image, unless `onChoose` has another use for it. */
export function ImageGrid(props: {
  dataset: string;
  split: Split;
  images: Shown[];
  onChoose?: (image: Shown) => void;
}) {
  const { dataset, split, images, onChoose } = props;
  const [enlarged, setEnlarged] = useState<Shown | null>(null);
  return (
    <>
      <Tiles width={96} style={{ gap: 10 }}>
        {images.map((image) => (
          <UnstyledButton
            key={`${split} ${image.index}`}
            title={image.path}
            miw={0}
            onClick={() => (onChoose ?? setEnlarged)(image)}
          >
            <Picture src={image.thumbnail} alt={image.path} />
            <Text size="xs" c="dimmed" truncate mt={3} component="div">
              {image.caption}
            </Text>
          </UnstyledButton>
        ))}
      </Tiles>
      <Modal opened={enlarged !== null} onClose={() => setEnlarged(null)} title={enlarged?.path} size="lg">
        {enlarged && <Picture src={imageAddress(dataset, split, enlarged.index)} alt="The image as it is stored" />}
      </Modal>
    </>
  );
}
