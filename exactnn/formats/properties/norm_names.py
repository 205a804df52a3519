"""The norms of functions are named sup, l1, l2, …, and those of vectors inf, 1, 2. Either spelling is read."""


def function_norm(given: object) -> str:
    name = str(given).lower()
    return "sup" if name in ("inf", "linf") else f"l{name}" if name.isdecimal() else name


def vector_norm(given: object) -> str:
    name = function_norm(given)
    return {"sup": "inf", "l1": "1", "l2": "2"}.get(name, str(given).lower())
