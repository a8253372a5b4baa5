"""Importing, listing and removing datasets."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.client.connection import Connection, segment

if TYPE_CHECKING:
    from stoker.api.datasets import DatasetDetail, DatasetRequest, DatasetView, TokenizedExample
    from stoker.api.jobs import JobView
    from stoker.client.uploads import OnUpload


class DatasetCalls(Connection):
    def data_add(
        self,
        path: str | Path,
        /,
        *,
        name: str | None = None,
        on_progress: Callable[[JobView], object] | None = None,
        on_upload: OnUpload | None = None,
        **options: Any,
    ) -> DatasetDetail:
        """Import images, to train on by name, and wait for that. An unchanged source is not imported again.

        Args:
            path: A folder, an archive, a list or an S3 address.
            name: By default, the source's own.
            on_progress: Called again and again with the job, as the server reports it.
            on_upload: As for `train`.
            **options: Keys of a spec's `data`.

        Returns:
            The dataset, as `data_show` gives it.

        Raises:
            StokerError: If the import fails.
        """
        from stoker.client.placement import Placer
        from stoker.client.specs import absolute_paths

        data = absolute_paths("data", {"path": path, **options}, Path.cwd())
        request: DatasetRequest = {"data": Placer(self, on_upload).data(data)}
        if name is not None:
            request["name"] = name
        dataset: DatasetDetail = self.call("POST", "/datasets", json=request)
        if dataset["job"] is None:
            return dataset
        self.wait_for_job(dataset["job"], on_progress)
        return self.data_show(f"{dataset['name']}@{dataset['version']}")

    def data_ls(self) -> list[DatasetView]:
        """List datasets.

        Returns:
            Every version, newest first, each with its `name`, `version`, `task`, `classes`, `counts` and more.
        """
        datasets: list[DatasetView] = self.call("GET", "/datasets")
        return datasets

    def data_show(self, name: str) -> DatasetDetail:
        """Describe a dataset.

        Args:
            name: `NAME` for its latest version, or `NAME@VERSION`.

        Returns:
            What `data_ls` gives, and the `skipped` files, the `duplicates`, the `near_duplicates` and `notes`.
        """
        dataset: DatasetDetail = self.call("GET", f"/datasets/{segment(name)}")
        return dataset

    def data_example(self, name: str, index: int = 0, *, model: str | None = None) -> TokenizedExample:
        """Show a training example as a language model gets it.

        Args:
            name: A dataset for generation, as `NAME` or `NAME@VERSION`.
            index: The example's place in the training split.
            model: A name on the hub, or a folder. By default, the base of the dataset's latest run, or a small one.

        Returns:
            Its `sequences`, each in parts that are `marked` where they are learnt, and counts of its `tokens`.
        """
        from stoker.client.placement import Placer
        from stoker.client.specs import absolute_paths, is_model_folder

        query: dict[str, Any] = {"index": index}
        if model:
            located = absolute_paths("model", model, Path.cwd())
            query["model"] = Placer(self).folder(located) if is_model_folder("model", located) else model
        example: TokenizedExample = self.call("GET", f"/datasets/{segment(name)}/train/tokens", params=query)
        return example

    def data_rm(self, name: str) -> DatasetView:
        """Remove a dataset. The files that it was imported from are not touched.

        Args:
            name: `NAME` for every version, or `NAME@VERSION` for one.

        Returns:
            The dataset that was named.

        Raises:
            ConflictError: If an unfinished run or a job uses it.
        """
        dataset: DatasetView = self.call("DELETE", f"/datasets/{segment(name)}")
        return dataset
