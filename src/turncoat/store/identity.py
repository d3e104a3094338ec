"""When a stored result may be reused."""

import uuid


def identify(*things: object) -> str:
    """The same text only for objects that are known to behave the same."""
    return uuid.uuid4().hex
