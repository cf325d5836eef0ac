"""Numbers, text and tables as they are written out. Users' text stays text in Markdown and in LaTeX."""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from math import isnan
from typing import Any

_MOST_DECIMALS = 9
"""Anything smaller is the rounding error of a zero."""
_PROSE = 60
_LETTERS_A_LINE = 70
_TEXT_COMMANDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"\\text{name}{{}}" for sign, name in _TEXT_COMMANDS.items()},
        **{"[": "{[}", "*": "{*}", "–": "--", "−": "$-$", "…": r"\ldots{}", "≤": r"$\leq$", "≥": r"$\geq$"},
    }
)


def figure(value: float, sign: str = "", digits: int = 2) -> str:
    """That many decimals, or as many more as show on which side of zero it lies."""
    shown = next((more for more in range(digits, _MOST_DECIMALS + 1) if round(value, more)), digits)
    return f"{value:{sign}z.{shown}f}"


def with_limits(row: Mapping[Any, Any], digits: int = 2) -> str:
    """`0.81 (0.70 to 0.90)`, from a row's `value`, `low` and `high`. `digits` are those of the value."""
    limits = "" if isnan(row["low"]) or isnan(row["high"]) else f" ({figure(row['low'])} to {figure(row['high'])})"
    return figure(row["value"], digits=digits) + limits


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]|#!~$])", r"\\\1", html.escape(" ".join(text.split()), quote=False))


def markdown_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = ([markdown_text(str(value)) for value in row] for row in (header, ["---"] * len(header), *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def latex_text(text: str) -> str:
    return re.sub(r"\s+", " ", text).translate(_LATEX)


def latex_table(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str) -> str:
    """Needs the booktabs package. A wide table shrinks to the line, in a document that loads graphicx."""
    head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in (header, *rows))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    columns = "".join("p{0.5\\linewidth}" if width > _PROSE else "l" for width in widths)
    tabular = [f"\\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    opening = [r"\begin{table}", r"\centering", f"\\caption{{{latex_text(caption)}}}"]
    tabular.append(r"\end{tabular}")
    if sum(min(max(map(len, column)), _PROSE) + 2 for column in zip(header, *rows, strict=True)) > _LETTERS_A_LINE:
        width = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
        opening += [r"\providecommand{\resizebox}[3]{#3}", f"\\resizebox{{{width}}}{{!}}{{%"]
        tabular[-1] += "}"
    return "\n".join([*opening, *tabular, "\\end{table}\n"])
