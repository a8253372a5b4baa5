import type { Dataset } from "../api/client";

export const exactName = ({ name, version }: Dataset) => `${name}@${version}`;

/** A failed import leaves no dataset, so the address names the job that can tell why. */
export const datasetPage = (dataset: Dataset) =>
  `/datasets/${encodeURIComponent(exactName(dataset))}${dataset.job ? `?job=${dataset.job}` : ""}`;
