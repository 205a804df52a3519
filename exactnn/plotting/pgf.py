"""A figure as PGF, for LaTeX to typeset in the fonts of a paper."""

import re
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_pgf import LatexError
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

from exactnn.errors import UnsupportedError
from exactnn.formats.files import PathLike
from exactnn.formats.outputs import PICTURE

_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi
psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"""


def _greek(name: str) -> str:
    case = "small" if name.islower() else "capital"
    return unicodedata.lookup(f"greek {case} letter {name.replace('mbda', 'mda')}")


_MATH = {"≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty"} | {
    _greek(name): name for name in _GREEK.split()
}
_NAMED = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = str.maketrans(
    {mark: rf"\ensuremath{{\{name}}}" for mark, name in _MATH.items()}
    | {mark: rf"\text{name}{{}}" for mark, name in _NAMED.items()}
    | {mark: f"\\{mark}" for mark in "#%&_{}"}
    | {mark: f"{mark}{{}}" for mark in "-'`"}  # no ligatures
    | {"$": r"{\char36}", '"': r"{\ttfamily\char34}"}  # from fonts that every TeX has
)
_MAX_VERTICES = 12_000  # of one artist: more could fill the memory of pdflatex, and are drawn in pixels
_START = b"\\begingroup%\n"
_TICKS = b"\\providecommand{\\mathdefault}[1]{#1}%\n"  # Matplotlib's, on logarithmic axes


def tex_program() -> str:
    """The one that measures the text: that of Matplotlib's settings if they were changed, or else any."""
    chosen = matplotlib.rcParams["pgf.texsystem"]
    is_default = chosen == matplotlib.rcParamsDefault["pgf.texsystem"]
    programs = ["pdflatex", "lualatex", "xelatex"] if is_default else [chosen]
    if found := next(filter(shutil.which, programs), None):
        return found
    raise UnsupportedError(
        f"PGF needs TeX to measure its text, and there is no {' or '.join(programs)} on the PATH; "
        "install TeX Live or MiKTeX, or save the picture as .pdf."
    )


def save_pgf(figure: Figure, path: PathLike, dpi: float) -> None:
    """What is drawn in pixels goes beside the file, as NAME-img0.png and so on."""
    program, target = tex_program(), Path(path)
    # TeX reads the names of those images, so they keep only harmless characters.
    stem = re.sub(r"[^A-Za-z0-9_-]", lambda mark: f"+{ord(mark[0]):x}+", target.stem)
    settings = matplotlib.rc_context({"pgf.texsystem": program, "pgf.rcfonts": False})
    with TemporaryDirectory() as folder, settings, _fit_for_tex(figure):
        draft = Path(folder, f"{stem}.pgf")
        try:
            figure.savefig(draft, dpi=dpi, bbox_inches="tight")
        except (LatexError, ValueError) as error:
            if not (complaint := re.search(r"(?m)^\**! ?(.*)", str(error))):
                raise
            raise UnsupportedError(
                f"{program} cannot typeset the picture: {complaint[1].rstrip('.')}. Change that text, choose "
                "another `pgf.texsystem` or `pgf.preamble` in Matplotlib's settings, or save it as .pdf."
            ) from None
        files = {target.with_name(image.name): image.read_bytes() for image in Path(folder).glob("*.png")}
        files[target] = draft.read_bytes().replace(_START, _START + _TICKS, 1)
    for name in files:
        PICTURE.require(name)
    for name, content in files.items():
        PICTURE.write(name, content)


@contextmanager
def _fit_for_tex(figure: Figure) -> Iterator[None]:
    """Matplotlib hands all text to TeX as source, also that which is marked as no mathematics."""
    plain = {text: text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()}
    heavy = figure.findobj(lambda artist: not artist.get_rasterized() and _vertices(artist) > _MAX_VERTICES)
    try:
        for text, words in plain.items():
            text.set_text(words.translate(_ESCAPES))
        for artist in heavy:
            artist.set_rasterized(True)
        yield
    finally:
        for text, words in plain.items():
            text.set_text(words)
        for artist in heavy:
            artist.set_rasterized(False)


def _vertices(artist: Artist) -> int:
    """A path of its own costs TeX as much as ten more."""
    if isinstance(artist, Collection):
        own = sum(len(path) + 10 for path in artist.get_paths())
        return own * len(np.asarray(artist.get_offsets()))
    return len(artist.get_path()) if isinstance(artist, Line2D | Patch) else 0
