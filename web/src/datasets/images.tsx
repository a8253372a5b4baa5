/** A dataset's images on screen. */
import { Group, Modal, SimpleGrid, Switch, Text, UnstyledButton } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { address, answer, api, type Dataset, type Schemas } from "../api/client";
import { Loaded, Tiles } from "../components/layout";
import type { operations } from "../generated/api";
import { count, sum } from "../lib/format";
import { ClassLegend } from "./ClassLegend";
import { type Example, TextSample, TextsAt } from "./texts";

export const SPLITS = ["train", "val", "test"] as const;
export type Split = (typeof SPLITS)[number];

/** It names its split where that is not the source's. */
type Image = Schemas["GalleryImage"] & { split?: Split };

/** Where images are from. A click enlarges one, unless `onChoose` has another use for it. */
export interface Source {
  dataset: string;
  split: Split;
  onChoose?: (image: Image) => void;
  input?: Dataset["input"];
  onChooseText?: (text: Example) => void;
}

type Some = { source: Source; indices: number[]; caption?: (place: number) => ReactNode };

const MOST_IMAGES = 120;

export const imagesIn = (dataset: Dataset, splits: readonly Split[] = SPLITS) =>
  sum(splits.flatMap((split) => Object.values(dataset.counts[split] ?? {})));

export const describe = (dataset: Dataset) =>
  `${count(imagesIn(dataset), dataset.input)} · ${dataset.task}: ${dataset.target}`;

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

export function Picture({ src, alt, wide }: { src: string; alt: string; wide?: boolean }) {
  // Blurring a digit of eight pixels would hide what the model really sees.
  return (
    <img
      className="picture"
      data-wide={wide || undefined}
      src={src}
      alt={alt}
      loading="lazy"
      onLoad={({ currentTarget: image }) => image.toggleAttribute("data-small", image.naturalWidth <= 64)}
    />
  );
}

export const Sample = (props: { dataset: Dataset; images?: number }) =>
  props.dataset.input === "text" ? <TextSample dataset={props.dataset} /> : <ImageSample {...props} />;

function ImageSample({ dataset, images = 4 }: { dataset: Dataset; images?: number }) {
  const gallery = useGallery(dataset.id, "train", { limit: images });
  return (
    <SimpleGrid cols={images} spacing={6} style={{ aspectRatio: images }}>
      {!gallery.isPlaceholderData &&
        gallery.data?.images.map(({ index, label, thumbnail }) => <Picture key={index} src={thumbnail} alt={label} />)}
    </SimpleGrid>
  );
}

type Captioned = { images: Image[]; caption: (image: Image, place: number) => ReactNode };

/** `wide` is for pictures that keep their own shape. */
export function Thumbnails(props: Captioned & { onChoose: (image: Image) => void; wide?: boolean; width?: number }) {
  const { images, caption, onChoose, wide, width = wide ? 320 : 104 } = props;
  return (
    <Tiles width={width} style={{ gap: 10, alignItems: "start" }}>
      {images.map((image, place) => (
        <UnstyledButton
          key={`${image.split} ${image.index}`}
          title={image.path}
          miw={0}
          onClick={() => onChoose(image)}
        >
          <Picture src={image.thumbnail} alt={image.path} wide={wide} />
          <Text size="xs" c="dimmed" truncate mt={3} component="div">
            {caption(image, place)}
          </Text>
        </UnstyledButton>
      ))}
    </Tiles>
  );
}

type Grid = Source &
  Captioned & {
    /** Given where labels are drawn over the images, which then need more room. */
    legend?: Schemas["LegendEntry"][];
  };

export function ImageGrid({ dataset, split, images, caption, onChoose, legend }: Grid) {
  const [enlarged, setEnlarged] = useState<Image | null>(null);
  const [showsLabels, setShowsLabels] = useState(true);
  const drawn = legend && showsLabels ? "?labels=true" : "";
  return (
    <>
      {legend && <ClassLegend entries={legend} />}
      <Thumbnails images={images} caption={caption} width={legend && 200} onChoose={onChoose ?? setEnlarged} />
      <Modal
        opened={enlarged !== null}
        onClose={() => setEnlarged(null)}
        title={enlarged?.path}
        size={legend ? "xl" : "lg"}
      >
        {legend && (
          <Group justify="space-between" align="start" wrap="nowrap">
            <ClassLegend entries={legend} />
            <Switch size="xs" label="Labels" checked={showsLabels} onChange={() => setShowsLabels(!showsLabels)} />
          </Group>
        )}
        {enlarged && (
          <Picture
            src={imageAddress(dataset, enlarged.split ?? split, enlarged.index) + drawn}
            alt="The image as it is stored"
          />
        )}
      </Modal>
    </>
  );
}

export const Captions = ({ names, values }: { names: string[]; values: string[] }) =>
  names.map((name, place) => (
    <div key={place} className="caption" title={values[place]}>
      {name} <b>{values[place]}</b>
    </div>
  ));

/** The inputs at some places of a split, be they images or texts. */
export function ImagesAt({ indices, ...rest }: Some) {
  const At = rest.source.input === "text" ? TextsAt : PicturesAt;
  return <At {...rest} index={indices.slice(0, MOST_IMAGES)} />;
}

function PicturesAt({ source, index, caption }: Omit<Some, "indices"> & { index: number[] }) {
  // With no places named, the gallery answers with its first images, which are then not shown.
  return (
    <Loaded query={useGallery(source.dataset, source.split, { index, limit: index.length || 1 })}>
      {({ images }) => (
        <ImageGrid
          {...source}
          images={images.slice(0, index.length)}
          caption={({ path }, place) => caption?.(place) ?? path.split("/").at(-1)}
        />
      )}
    </Loaded>
  );
}

export function ImagesDialog({ title, onClose, source, ...some }: Some & { title: string; onClose: () => void }) {
  const closing = <T,>(choose?: (chosen: T) => void) =>
    choose &&
    ((chosen: T) => {
      onClose();
      choose(chosen);
    });
  const cut = some.indices.length > MOST_IMAGES ? `, up to ${MOST_IMAGES}` : "";
  return (
    <Modal opened onClose={onClose} size="xl" title={title + cut}>
      <ImagesAt
        {...some}
        source={{ ...source, onChoose: closing(source.onChoose), onChooseText: closing(source.onChooseText) }}
      />
    </Modal>
  );
}
