"""The one family of exceptions. A message is one line: the cause, then what to do next."""


class ExactnnError(Exception):
    """Anything that exactnn raises on purpose.

    Examples
    --------
    >>> issubclass(exactnn.OutOfTime, exactnn.ExactnnError)
    True
    """


class InputError(ExactnnError, ValueError):
    """A file, domain, claim or argument is wrong or ambiguous.

    Examples
    --------
    >>> exactnn.constructions.square(-1)
    Traceback (most recent call last):
    exactnn.errors.InputError: The parameter steps is -1; give a whole number, 0 or more.
    """


class UnsupportedError(InputError):
    """The input is well formed, but outside the mathematics of this analysis.

    Examples
    --------
    >>> exactnn.Piecewise.identity() ** 0.5
    Traceback (most recent call last):
    exactnn.errors.UnsupportedError: The power 0.5 is not piecewise rational; give an integer.
    """


class LimitError(InputError):
    """The input is past a stated limit of size, nesting or exponent.

    Examples
    --------
    >>> exactnn.constructions.sawtooth(10**6)
    Traceback (most recent call last):
    exactnn.errors.LimitError: The parameter steps is past its limit; give at most 4,999.
    """


class Disagreement(ExactnnError):
    """The checker does not confirm what the search found, so one of them has a fault. No input should cause it.

    Examples
    --------
    >>> issubclass(exactnn.Disagreement, exactnn.InputError)
    False
    """


class OutOfTime(ExactnnError):
    """The time limit passed with no result to give. `partial` holds the JSON fields of what was established.

    Examples
    --------
    >>> try:
    ...     exactnn.regions(exactnn.constructions.product(8), (-1, 1), timeout=0).count
    ... except exactnn.OutOfTime:
    ...     print("Too late.")
    Too late.
    """

    def __init__(self, message: str = "Out of time; allow more with `timeout=`.", **partial: object) -> None:
        super().__init__(message)
        self.partial = partial
