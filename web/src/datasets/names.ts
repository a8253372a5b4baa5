import type { Dataset } from "../api/client";

export const exactName = ({ name, version }: Dataset) => `${name}@${version}`;

/** As the server does: by its name, which means the newest, by name and version, or by its id. */
export const findDataset = (datasets: Dataset[], path = "") =>
  datasets.find((each) => [each.name, exactName(each), each.id].includes(path.trim()));

/** A failed import leaves no dataset, so the address names the job that can tell why. */
export const datasetPage = (dataset: Dataset) =>
  `/datasets/${encodeURIComponent(exactName(dataset))}${dataset.job ? `?job=${dataset.job}` : ""}`;
