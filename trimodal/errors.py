"""The two kinds of expected failure."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake that the user can fix. The message gives the place, the cause and the fix."""


class UnusableError(Exception):
    """One recording cannot be used, for a reason that lies in its content.

    It becomes an exclusion and is cached by content, so the message names the cause and no path.
    """


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    choices = sorted(known)
    nearest = get_close_matches(word, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices) or '(none)'}."
