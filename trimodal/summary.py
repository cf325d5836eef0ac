"""The short summary that an object prints, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape


class Summarised(ABC):
    @abstractmethod
    def _summary(self) -> tuple[str, dict[str, str]]:
        """A headline, and a few facts by name. Empty ones are not shown."""

    def __repr__(self) -> str:
        headline, facts = self._summary()
        lines = "".join(f"\n  {name}: {fact}" for name, fact in facts.items() if fact)
        return f"<{type(self).__name__} {headline}{lines}>"

    def _repr_html_(self) -> str:
        headline, facts = self._summary()
        rows = "".join(f"<tr>{_cell('th', name)}{_cell('td', fact)}</tr>" for name, fact in facts.items() if fact)
        heading = f"<tr>{_cell('th', type(self).__name__)}{_cell('th', headline)}</tr>"
        # The classes keep a notebook from typesetting text between dollar signs.
        return f'<table class="tex2jax_ignore mathjax_ignore">{heading}{rows}</table>'


def _cell(tag: str, text: str) -> str:
    return f'<{tag} style="text-align: left">{escape(text)}</{tag}>'


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
