"""The folder that keeps the kernel's machine code from run to run."""

import hashlib
import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from exactnn.runtime.caching import cached_property


class CodeCache:
    """It is named for all that the code depends on, since Numba itself watches one source file only.

    A seal holds the digest of the code, so that damaged code is compiled again and never run.
    """

    def __init__(self, sources: list[Path], name: str) -> None:
        import platformdirs

        numba = find_spec("numba")
        variables = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
        digest = hashlib.sha256(f"{sys.version} {sources} {variables}".encode())
        digest.update(str(numba and numba.origin and os.stat(numba.origin).st_mtime).encode())
        for source in sources:
            digest.update(source.read_bytes())
        self.root = Path(
            os.environ.get("EXACTNN_CACHE") or platformdirs.user_cache_path("exactnn")
        ).absolute()
        self.folder = self.root / f"{digest.hexdigest()[:16]}-{name}"
        self._seal, self._attempts = self.folder / "seal", self.folder / "attempts"
        self._broken_seal = b""

    @cached_property
    def is_writable(self) -> bool:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError:
            return False
        return True

    def is_sealed(self) -> bool:
        """Cheap where the answer is no, since a walk keeps asking."""
        try:
            seal = self._seal.read_bytes() + str(self._seal.stat().st_mtime_ns).encode()
            if seal != self._broken_seal and seal.startswith(self._digest()):
                return True
        except OSError:
            return False
        self._broken_seal = seal
        return False

    def seal(self) -> None:
        self._seal.write_bytes(self._digest())
        self._attempts.unlink(missing_ok=True)

    def clear(self) -> None:
        for file in (self._seal, *self._code()):
            file.unlink(missing_ok=True)

    def note_attempt(self) -> int:
        """Returns how many runs have begun to fill the cache, this one included."""
        with self._attempts.open("ab") as attempts:
            attempts.write(b".")
            return attempts.tell()

    def _code(self) -> list[Path]:
        return sorted(self.folder.glob("*/*"))

    def _digest(self) -> bytes:
        return hashlib.sha256(b"".join(file.read_bytes() for file in self._code())).hexdigest().encode()
