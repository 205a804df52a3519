"""Run the Python blocks of gallery.md, and put the pictures that they save in images/, with few colours."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

DOCS = Path(__file__).resolve().parent

if __name__ == "__main__":
    page = (DOCS / "gallery.md").read_text(encoding="utf-8")
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(DOCS.parent / "examples", "examples")
        exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page)), {})
        for path in sorted(Path().glob("*.png")):
            with Image.open(path) as image:
                small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
            small.save(DOCS / "images" / path.name, optimize=True)
