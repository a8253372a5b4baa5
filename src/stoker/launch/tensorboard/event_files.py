"""TensorBoard's event files, read and written without TensorBoard or TensorFlow.

A file is a row of records: a length, its checksum, an `Event` message, and that message's checksum.
"""

import os
import struct
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from stoker.runtime.limits import MAX_TEXT_LENGTH
from stoker.runtime.media import rebinned

# Only the fields that are shown. Protobuf passes over the rest, such as sounds and graphs.
_SCHEMA = """
name: "event"
message_type { name: "Event"
  field { name: "wall_time" number: 1 type: TYPE_DOUBLE }
  field { name: "step" number: 2 type: TYPE_INT64 }
  field { name: "file_version" number: 3 type: TYPE_STRING }
  field { name: "summary" number: 5 type_name: "Summary" } }
message_type { name: "Summary"
  field { name: "value" number: 1 type_name: "Value" label: LABEL_REPEATED } }
message_type { name: "Value"
  field { name: "tag" number: 1 type: TYPE_BYTES }
  field { name: "simple_value" number: 2 type: TYPE_FLOAT }
  field { name: "image" number: 4 type_name: "Image" }
  field { name: "histo" number: 5 type_name: "Histogram" }
  field { name: "tensor" number: 8 type_name: "Tensor" }
  field { name: "metadata" number: 9 type_name: "Metadata" } }
message_type { name: "Tensor"
  field { name: "dtype" number: 1 type: TYPE_INT32 }
  field { name: "content" number: 4 type: TYPE_BYTES }
  field { name: "float_val" number: 5 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "double_val" number: 6 type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { name: "string_val" number: 8 type: TYPE_BYTES label: LABEL_REPEATED } }
message_type { name: "Image"
  field { name: "data" number: 4 type: TYPE_BYTES } }
message_type { name: "Histogram"
  field { name: "min" number: 1 type: TYPE_DOUBLE }
  field { name: "max" number: 2 type: TYPE_DOUBLE }
  field { name: "limit" number: 6 type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { name: "count" number: 7 type: TYPE_DOUBLE label: LABEL_REPEATED } }
message_type { name: "Metadata"
  field { name: "plugin" number: 1 type_name: "Plugin" } }
message_type { name: "Plugin"
  field { name: "name" number: 1 type: TYPE_BYTES } }
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Event: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Event"))

_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = 4
_HEAD_BYTES = _LENGTH.size + _CHECKSUM_BYTES
_FLOAT_TYPES = {1: struct.Struct("<f"), 2: struct.Struct("<d")}


class Scalar(NamedTuple):
    tag: str
    step: int
    time: float
    value: float


class Event(NamedTuple):
    step: int
    time: float
    scalars: list[tuple[str, float]]
    # The kind, the tag and the content of each image, text and histogram.
    media: list[tuple[str, str, dict[str, Any]]]


class DamagedRecord(Exception):
    """Nothing after it in the file can be trusted."""


def read_events(path: Path, offset: int) -> Iterator[tuple[Event, int]]:
    """Each whole record after `offset`, with the offset of its end."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(offset)
        while offset + _HEAD_BYTES <= size:
            (length,) = _LENGTH.unpack(_verified(file.read(_HEAD_BYTES)))
            offset += _HEAD_BYTES + length + _CHECKSUM_BYTES
            if offset > size:
                return
            try:
                event = _Event.FromString(_verified(file.read(length + _CHECKSUM_BYTES)))
            except DecodeError as error:
                raise DamagedRecord from error
            yield _contents(event), offset


def event_records(scalars: Iterable[Scalar], created: float) -> Iterator[bytes]:
    """Joined, they are an event file."""
    yield _record(_Event(wall_time=created, file_version="brain.Event:2"))
    for scalar in scalars:
        event = _Event(wall_time=scalar.time, step=scalar.step)
        event.summary.value.add(tag=scalar.tag.encode(), simple_value=scalar.value)
        yield _record(event)


def _contents(event: Any) -> Event:
    found = Event(event.step, event.wall_time, [], [])
    for value in event.summary.value:
        tag = value.tag.decode(errors="replace")
        if (number := _number(value)) is not None:
            found.scalars.append((tag, number))
        else:
            found.media.extend(_media(tag, value))
    return found


def _media(tag: str, value: Any) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """TensorFlow 2 writes each as a tensor."""
    plugin, strings = value.metadata.plugin.name, value.tensor.string_val
    if value.HasField("image"):
        yield "image", tag, {"data": value.image.data}
    elif plugin == b"images":
        # After the width and the height.
        yield from (("image", f"{tag}/{place}", {"data": data}) for place, data in enumerate(strings[2:]))
    elif plugin == b"text":
        text = b"\n".join(strings).decode(errors="replace")[:MAX_TEXT_LENGTH]
        yield "text", tag.removesuffix("/text_summary"), {"text": text}
    elif value.HasField("histo"):
        low, high = value.histo.min, value.histo.max
        yield (
            "histogram",
            tag,
            rebinned([low, *(min(high, max(low, at)) for at in value.histo.limit)], value.histo.count),
        )
    elif plugin == b"histograms" and value.tensor.dtype == 2 and len(value.tensor.content) % 24 == 0:
        # A row for each bin: its two edges and its count.
        rows = list(array("d", value.tensor.content) or value.tensor.double_val)
        yield "histogram", tag, rebinned([*rows[:1], *rows[1::3]], rows[2::3])


def _number(value: Any) -> float | None:
    """PyTorch and TensorFlow 1 write a plain number, and TensorFlow 2 a tensor of one."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor, layout = value.tensor, _FLOAT_TYPES.get(value.tensor.dtype)
    # Some writers name the plugin only in a tag's first event.
    if not layout or value.metadata.plugin.name not in (b"scalars", b""):
        return None
    is_packed = len(tensor.content) == layout.size
    numbers = layout.unpack(tensor.content) if is_packed else tensor.float_val or tensor.double_val
    return numbers[0] if len(numbers) == 1 else None


def _record(event: Any) -> bytes:
    body: bytes = event.SerializeToString()
    length = _LENGTH.pack(len(body))
    return length + _checksum(length) + body + _checksum(body)


def _verified(block: bytes) -> bytes:
    data = block[:-_CHECKSUM_BYTES]
    if block[-_CHECKSUM_BYTES:] != _checksum(data):
        raise DamagedRecord
    return data


def _checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset as the format asks."""
    crc: int = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(_CHECKSUM_BYTES, "little")
