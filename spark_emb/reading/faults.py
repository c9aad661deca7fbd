"""The errors that readers of every format share."""

import contextlib
from collections.abc import Iterator

from spark_emb.disclosure import cause_of
from spark_emb.errors import InputError

LONGEST_LINE = 256 << 20


def cut_short(name: str, cause: str) -> InputError:
    return InputError(f"{name} is cut short or damaged ({cause}). Fetch it again, or leave it out of the input.")


def unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {name}: {cause_of(error).removesuffix(f': {name}')}.")


def line_too_long(name: str) -> InputError:
    return InputError(f"{name} has a line of more than {LONGEST_LINE >> 20} MB. Put each document on its own line.")


@contextlib.contextmanager
def naming_damage(name: str, what: str, kinds: tuple[type[BaseException], ...]) -> Iterator[None]:
    """`what` is the format that the bytes fail to be. A library's own words may quote them."""
    try:
        yield
    except kinds as error:
        if isinstance(error, MemoryError):
            raise
        if isinstance(error, OSError) and error.errno:
            raise unreadable(name, error) from None
        raise cut_short(name, f"it is not whole {what}") from None
