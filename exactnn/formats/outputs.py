"""Writing files: whole or not at all, and never over one that is protected or of another kind."""

import gzip
import os
import re
import shutil
import stat
import sys
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from exactnn.errors import InputError
from exactnn.formats.files import PathLike, cause, extension, is_packed, opened

_OPENING = 2**16  # bytes, by which a file's kind is told
_ANY = "*"


class WriteError(InputError):
    """An output cannot be written, or must not be."""


@dataclass(frozen=True)
class Output:
    """A kind of file. For each ending, `forms` has a pattern for how such a file opens.

    Standard output, pipes and devices need no ending, and then get the first form.
    """

    noun: str
    forms: Mapping[str, bytes]

    def require(self, path: PathLike) -> str:
        """The ending of the form to write. Call it before the work: it refuses all that `write` would."""
        with _writing(path):
            if os.path.isdir(os.fspath(path) or "."):
                raise WriteError(f"{str(path)!r} is a folder; give the name of a file.")
            ending = self._ending(path)
            if not _is_stream(path):
                target = Path(os.path.realpath(path))
                if not target.parent.is_dir():
                    raise WriteError(
                        f"The folder of {str(path)!r} does not exist; make it, or choose another path."
                    )
                _require_open(target.parent)
                self._require_replaceable(path, ending)
            return ending

    def write(self, path: PathLike, content: str | bytes) -> None:
        """Text as UTF-8, or bytes."""
        with self.writing(path) as file:
            file.write(content.encode() if isinstance(content, str) else content)

    @contextmanager
    def writing(self, path: PathLike) -> Iterator[IO[bytes] | gzip.GzipFile]:
        """A binary file that reaches `path` only if the block ends well; gzipped if the name ends in `.gz`.

        Until then it has no name, so that a process which is killed leaves nothing behind.
        """
        self.require(path)
        target = None if _is_stream(path) else Path(os.path.realpath(path))
        with _writing(path), TemporaryFile(dir=target and target.parent) as content:
            if is_packed(path):
                with gzip.GzipFile("", "wb", compresslevel=6, fileobj=content, mtime=0) as packed:
                    yield packed
            else:
                yield content
            content.seek(0)
            if target is None:
                _send(content, path)
            else:
                self.require(path)  # another file may have come there meanwhile
                _replace(content, target)

    def _ending(self, path: PathLike) -> str:
        if _ANY in self.forms:
            if _is_stream(path):
                raise WriteError(f"{str(path)!r} cannot be read back as {self.noun}; name a file.")
            return _ANY
        if extension(path) in self.forms:
            return extension(path)
        if _is_stream(path) and not extension(path):
            return next(iter(self.forms))
        *others, last = self.forms
        endings = " or ".join(filter(None, [", ".join(others), last]))
        raise WriteError(
            f"{self.noun.capitalize()} cannot be written as {str(path)!r}; end the name in {endings}."
        )

    def _require_replaceable(self, path: PathLike, ending: str) -> None:
        try:
            if _is_protected(path):
                raise WriteError(f"{str(path)!r} is write-protected; choose another name.")
            with opened(path) as file:
                opening = file.read(_OPENING)
            is_ours = not opening or bool(re.match(self.forms[ending], opening))
        except FileNotFoundError:
            return
        except (gzip.BadGzipFile, EOFError, zlib.error):
            is_ours = False
        if not is_ours:
            raise WriteError(
                f"{str(path)!r} is not {self.noun} as exactnn writes it, so it is not replaced; "
                "choose another name, or delete it first."
            )


def _json(format: str) -> bytes:
    """With its format at the top level: evidence holds networks, and is none."""
    return rb'(\xef\xbb\xbf)?\s*\{[^{}]*"format"\s*:\s*"exactnn-%s"' % format.encode()


_ONNX = rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]"  # the IR version, then another field of a model
_NPZ = rb"(?s)PK\x03\x04.{26}format\.npy.{0,400}" + re.escape("exactnn-regions".encode("utf-32-le"))
_VNNCOMP = rb"\s*(sat\s*\(\s*\(|sat\s+\S+ \w+ \[|\(\s*\(\s*X_\d|(sat|unsat|unknown|timeout)\s*\Z)"
VNNCOMP_ENDINGS = (".txt", ".result", ".counterexample")

NETWORK = Output("a network", {".json": _json("network"), ".onnx": _ONNX})
ARRAYS = Output("the arrays of regions", {".npz": _NPZ})
MESH = Output("a mesh", {".ply": rb"ply\nformat ascii 1\.0\ncomment exactnn-mesh "})
REGIONS = Output("a list of regions", {".json": _json("regions"), **ARRAYS.forms})
PREIMAGE = Output("a preimage", {**REGIONS.forms, **MESH.forms})
BREAKPOINTS = Output("a table of breakpoints", {".csv": rb"\w+( or \w+)*,numerator,denominator\n"})
CHECKPOINT = Output("a checkpoint", {_ANY: _json("checkpoint")})
EVIDENCE = Output(
    "evidence",
    {
        ".json": _json("evidence"),
        ".py": rb'"""A counterexample, written by exactnn\.',
        ".smt2": rb"; unsat proves, and sat refutes: ",
        **dict.fromkeys(VNNCOMP_ENDINGS, _VNNCOMP),
    },
)
PICTURE = Output(
    "a picture",
    {
        ".png": rb"\x89PNG",
        ".svg": rb"\s*(<[?!][^>]*>\s*)*<svg",
        ".pdf": rb"%PDF-1\.\d\n%\xac\xdc \xab\xba",  # Matplotlib's mark: most PDF files are no pictures
        ".pgf": rb"%% Creator: Matplotlib, PGF backend",
    },
)


def is_standard_output(path: PathLike | None) -> bool:
    return str(path) in ("-", "/dev/stdout")


def output_folder(path: PathLike) -> Path:
    """Make a folder for outputs, or refuse it, before the work. The result is absolute."""
    if is_standard_output(path) or not os.fspath(path):
        raise WriteError(f"{str(path)!r} cannot hold several files; name a folder.")
    with _writing(path):
        folder = Path(os.path.realpath(path))
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        if not nearest.is_dir():
            raise WriteError(f"No folder {str(path)!r} can be made: a file is in its place; name another.")
        _require_open(nearest)
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _is_stream(path: PathLike) -> bool:
    return is_standard_output(path) or (os.path.exists(path) and not os.path.isfile(path))


def _is_protected(path: PathLike) -> bool:
    """The mode counts also for root, whom the system would let write."""
    return not os.stat(path).st_mode & stat.S_IWUSR or not os.access(path, os.W_OK)


def _require_open(folder: Path) -> None:
    if _is_protected(folder):
        raise WriteError(f"The folder {str(folder)!r} is write-protected; choose another.")
    TemporaryFile(dir=folder).close()


def _send(content: IO[bytes], path: PathLike) -> None:
    if is_standard_output(path):
        sys.stdout.flush()
        shutil.copyfileobj(content, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        with open(path, "wb") as stream:
            shutil.copyfileobj(content, stream)


def _replace(content: IO[bytes], target: Path) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            shutil.copyfileobj(content, file)
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader went away, which has a status of its own
    except OSError as error:
        raise WriteError(f"Cannot write {str(path)!r}: {cause(error)}; choose another path.") from None
