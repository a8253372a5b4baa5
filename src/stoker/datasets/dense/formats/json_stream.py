"""Reads the long lists of a JSON file an item at a time, so that memory does not grow with the file."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

_CHUNK = 1 << 18
_NOT_SPACE = re.compile(r"\S")


def items(stream: TextIO) -> Iterator[tuple[str, Any]]:
    """Each item of each list in the top object, with the list's key. That of a list at the top is empty."""
    with stream:
        text = _Text(stream)
        if text.peek() == "[":
            yield from (("", text.value()) for _ in text.parts("[]"))
            return
        for _ in text.parts("{}"):
            key = text.value()
            text.expect(":")
            if text.peek() == "[":
                yield from ((key, text.value()) for _ in text.parts("[]"))
            else:
                text.value()


class _Text:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._text, self._at = stream, "", 0
        self._decoder = json.JSONDecoder()

    def peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            if not self._read():
                raise ValueError("it ends too soon")
        self._at = found.start()
        return found[0]

    def expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise ValueError(f"expected {mark!r} before {self._text[self._at : self._at + 30]!r}")
        self._at += 1

    def parts(self, brackets: str) -> Iterator[None]:
        """Stops before each part of a list or an object, for the caller to read it."""
        self.expect(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.peek() != brackets[1]:
                self.expect(",")
        self._at += 1

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not self._read():
                    raise ValueError(
                        f"{error.msg.lower()}, near {error.doc[max(0, error.pos - 30) :][:40]!r}"
                    ) from None
                continue
            # A number may go on in the next chunk.
            if end + 2 < len(self._text) or not self._read():
                self._at = end
                return value

    def _read(self) -> bool:
        if more := self._stream.read(max(_CHUNK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
