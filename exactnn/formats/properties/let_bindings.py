"""SMT-LIB's `let`, which names a term, written out."""

from typing import Any, NamedTuple

from exactnn.errors import InputError, LimitError
from exactnn.formats.limits import check_nesting

Term = Any  # a word, or a list of terms

MAX_REPEATED_WORDS = 2_000_000  # a few nested names can stand for a vast term


class _Written(NamedTuple):
    term: Term
    depth: int
    words: int


def without_lets(terms: list[Term]) -> list[Term]:
    """Each bound name is replaced by its term. The bindings of one `let` do not see each other."""
    repeated = 0

    def written(term: Term, scope: dict[str, _Written]) -> _Written:
        nonlocal repeated
        match term:
            case str() if term in scope:
                repeated += scope[term].words
                if repeated > MAX_REPEATED_WORDS:
                    raise LimitError(
                        f"Its `let` names stand for over {MAX_REPEATED_WORDS:,} words; use fewer."
                    )
                return scope[term]
            case str():
                return _Written(term, 0, 1)
            case ["let", list(pairs), body] if _are_bindings(pairs):
                return written(body, scope | {name: written(value, scope) for name, value in pairs})
            case ["let", *_]:
                raise InputError(
                    "A `let` is malformed; write (let ((name term) …) term), with distinct names."
                )
        parts = [written(part, scope) for part in term]
        check_nesting(depth := 1 + max((part.depth for part in parts), default=0))
        return _Written([part.term for part in parts], depth, 1 + sum(part.words for part in parts))

    return [written(term, {}).term for term in terms]


def _are_bindings(pairs: list[Term]) -> bool:
    are_pairs = all(isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs)
    return are_pairs and len(dict(pairs)) == len(pairs)
