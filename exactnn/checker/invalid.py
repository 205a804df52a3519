"""How a check fails."""


class Invalid(Exception):
    """The evidence is well formed, but does not establish its claim. The message says where."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Invalid(reason)
