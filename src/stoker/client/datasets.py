"""Importing, listing and removing datasets."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.client.connection import Connection, segment

if TYPE_CHECKING:
    from stoker.api.datasets import DatasetDetail, DatasetRequest, DatasetView
    from stoker.api.jobs import JobView
    from stoker.client.uploading import OnUpload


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
        """Import images and wait for that. `options` are the keys of a spec's `data`."""
        from stoker.client.placing import Placer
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
        datasets: list[DatasetView] = self.call("GET", "/datasets")
        return datasets

    def data_show(self, name: str) -> DatasetDetail:
        dataset: DatasetDetail = self.call("GET", f"/datasets/{segment(name)}")
        return dataset

    def data_rm(self, name: str) -> DatasetView:
        """`NAME` removes every version, and `NAME@VERSION` one. The source files are never touched."""
        dataset: DatasetView = self.call("DELETE", f"/datasets/{segment(name)}")
        return dataset
