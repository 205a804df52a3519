"""Tables for notebooks and for papers. Whatever a cell holds is shown as text, and never read as markup."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

_ROWS = 30  # of a table in a notebook
_CHARACTERS = 400  # of one of its cells


def html_table(caption: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Of the first rows. The classes keep MathJax away from dollar signs."""
    shown = list(islice(rows, _ROWS + 1))
    shown[_ROWS:] = [["…"]] * (len(shown) > _ROWS)
    body = "".join([_html_row("th", header) * bool(header), *(_html_row("td", row) for row in shown)])
    words = "<br>".join(map(_html_text, caption.splitlines()))
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{words}</p><table>{body}</table></div>'


def _html_row(tag: str, cells: Sequence[object]) -> str:
    texts = (f'<{tag} style="text-align: left">{_html_text(str(cell))}</{tag}>' for cell in cells)
    return f"<tr>{''.join(texts)}</tr>"


def _html_text(text: str) -> str:
    return escape(text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}…")


def latex_table(header: Sequence[str], widths: Sequence[float], rows: Iterable[Sequence[str]]) -> str:
    """A `longtable`, whose columns take these shares of the line."""
    column = r">{\raggedright\arraybackslash}p{\dimexpr%g\linewidth-2\tabcolsep}"
    top, *body = (" & ".join(map(_latex_text, row)) + r" \\[3pt]" for row in (header, *rows))
    start = rf"\begin{{longtable}}{{{''.join(column % width for width in widths)}}}"
    return "\n".join([start, r"\hline", top, r"\hline\endhead", *body, r"\hline", r"\end{longtable}"])


def _latex_text(text: str) -> str:
    """On one line, and in braces, since a row that starts with a bracket would lengthen the break before it."""
    from pylatexenc.latexencode import unicode_to_latex

    line = "".join(character if character.isprintable() else " " for character in text)
    encoded = unicode_to_latex(line, unknown_char_policy="unihex", unknown_char_warning=False)
    encoded = re.sub(r"/(?=[A-Za-z]{2})", r"/\\hspace{0pt}", encoded)  # a long name may break there
    return "{" + encoded.replace("|", r"\textbar{}") + "}"
