"""Reading files, gzipped or not."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from exactnn.errors import InputError, LimitError
from exactnn.typing import PathLike as PathLike

MAX_FILE_BYTES = 2**30
MAX_UNPACKED_BYTES = 3 * 2**27  # a gzipped file may grow to this, or by the factor below
MAX_UNPACKING_FACTOR = 400


def extension(path: PathLike) -> str:
    """In lower case and without `.gz`: `.onnx` for `NET.ONNX.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def opened(path: PathLike) -> BinaryIO | gzip.GzipFile:
    return gzip.open(path) if is_packed(path) else open(path, "rb")


def read_bytes(path: PathLike) -> bytes:
    """The content, unpacked if the name ends in `.gz`."""
    try:
        limit, packed = MAX_FILE_BYTES, is_packed(path)
        if packed:
            limit = min(limit, max(MAX_UNPACKED_BYTES, MAX_UNPACKING_FACTOR * os.path.getsize(path)))
        chunks, size = [], 0
        with opened(path) as file:
            while size <= limit and (chunk := file.read(2**22)):
                chunks.append(chunk)
                size += len(chunk)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"Cannot read {str(path)!r}: {cause(error)}; check the path and file.") from None
    if size > limit:
        advice = "unpack it first" if limit < MAX_FILE_BYTES else "use a smaller one"
        raise LimitError(f"The file {str(path)!r} holds more than {limit:,} bytes; {advice}.")
    return b"".join(chunks)


def read_text(path: PathLike) -> str:
    """UTF-8, with or without a byte-order mark. Line ends stay as they are."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"The file {str(path)!r} is not UTF-8 text; save it as UTF-8.") from None


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Start each input error of the block with the file or node that it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def printable(text: str) -> str:
    """Text from a file on one line, without the characters that steer a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def is_packed(path: PathLike) -> bool:
    return str(path).lower().endswith(".gz")


def cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
