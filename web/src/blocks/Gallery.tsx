import { Modal, Table } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { Loaded, Panel, Row, Rows } from "../components/layout";
import { ClassLegend } from "../datasets/ClassLegend";
import { Captions, ImageGrid, ImagesAt, Picture, type Source, SPLITS, Thumbnails } from "../datasets/images";
import { TextList } from "../datasets/texts";

type Item = Schemas["GalleryItem"];
type Captioned = { items: Item[]; caption: (place: number) => ReactNode };
type Props = Captioned & { source: Source };

export function Gallery({ block, source }: { block: Schemas["GalleryBlock"]; source?: Source }) {
  return (
    <Panel title={block.title} about={block.about}>
      <Items block={block} source={source} />
    </Panel>
  );
}

function Items({ block, source }: Parameters<typeof Gallery>[0]) {
  const { title, columns, items, legend } = block;
  const [first] = items;
  const caption = (place: number) => <Captions names={columns} values={items[place]?.cells ?? []} />;
  if (block.side_by_side) return <SideBySide {...block} />;
  if (!first) return null;
  if (first.text !== undefined) return <Texts items={items} caption={caption} />;
  if (first.picture) return <Pictures items={items} caption={caption} legend={legend} />;
  if (!source)
    return (
      <Rows label={title} head={["input", ...columns]} height={420}>
        {items.map(({ path, cells }, place) => (
          <Row key={place} cells={[path, ...cells]} />
        ))}
      </Rows>
    );
  const Stored = first.split ? OfAnySplit : OfOneSplit;
  return <Stored source={source} items={items} caption={caption} />;
}

/** On a phone the cells of a row stand under each other, each after its column's name. */
const SideBySide = ({ title, columns, items }: Schemas["GalleryBlock"]) => {
  const head = ["text", ...columns];
  const cell = (text: string | undefined, place: number) => <div data-column={head[place]}>{text}</div>;
  return (
    <div className="side-by-side" role="region" aria-label={title} tabIndex={0}>
      <Table layout="fixed" data={{ head, body: items.map(({ text, cells }) => [text, ...cells].map(cell)) }} />
    </div>
  );
};

const Texts = ({ items, caption }: Captioned) => (
  <TextList
    texts={items.map(({ index, path, text = "" }) => ({
      index,
      path,
      label: "",
      parts: [{ name: "", text, marked: false }],
    }))}
    caption={(_, place) => caption(place)}
  />
);

function Pictures({ items, caption, legend }: Captioned & { legend?: Schemas["LegendEntry"][] }) {
  const [enlarged, setEnlarged] = useState<Schemas["GalleryImage"] | null>(null);
  // An input may be shown more than once, so its place here is what tells it apart.
  const images = items.map(({ path, picture = "" }, index) => ({ index, path, label: "", thumbnail: picture }));
  const key = legend && <ClassLegend entries={legend} />;
  return (
    <>
      {key}
      <Thumbnails wide images={images} caption={(_, place) => caption(place)} onChoose={setEnlarged} />
      <Modal opened={enlarged !== null} onClose={() => setEnlarged(null)} title={enlarged?.path} size="xl">
        {key}
        {enlarged && <Picture src={enlarged.thumbnail} alt={enlarged.path} wide />}
      </Modal>
    </>
  );
}

const OfOneSplit = ({ items, ...rest }: Props) => <ImagesAt {...rest} indices={items.map(({ index }) => index)} />;

function OfAnySplit({ source, items, caption }: Props) {
  const { dataset } = source;
  const imagesOf = async (split: Source["split"]) => {
    const index = items.filter((item) => item.split === split).map((item) => item.index);
    if (!index.length) return [];
    const params = { path: { dataset, split }, query: { index, limit: index.length } };
    const { images } = await answer(api.GET("/api/datasets/{dataset}/{split}/images", { params }));
    return images.map((image) => ({ ...image, split }));
  };
  const gallery = useQuery({
    queryKey: ["gallery", dataset, items],
    queryFn: async () => {
      const images = (await Promise.all(SPLITS.map(imagesOf))).flat();
      return items.flatMap((item) => images.filter(({ split, index }) => split === item.split && index === item.index));
    },
  });
  return (
    <Loaded query={gallery}>
      {(images) => <ImageGrid {...source} images={images} caption={(_, place) => caption(place)} />}
    </Loaded>
  );
}
