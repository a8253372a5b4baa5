"""Looking through a dataset's images and the server's folders."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from stoker.api.blocks import LegendEntry


class GalleryImage(TypedDict):
    # Its place in the split.
    index: int
    label: str
    path: str
    # A `data:` address.
    thumbnail: str


class Gallery(TypedDict):
    total: int
    images: list[GalleryImage]
    # Where labels are drawn over the images.
    legend: NotRequired[list[LegendEntry]]


class FolderEntry(TypedDict):
    name: str
    path: str
    kind: Literal["folder", "file"]


class Listing(TypedDict):
    # None for the list of allowed folders.
    path: str | None
    parent: str | None
    # Folders, archives and lists. `more` counts those that are left out of a long listing.
    entries: list[FolderEntry]
    more: int
