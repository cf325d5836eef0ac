"""The report's page."""

import json
from pathlib import Path

import jinja2
import pandas as pd

from trimodal.files import write_atomically

_PAGE = """<!doctype html><meta charset="utf-8"><title>trimodal report</title>
<h1>{{ info.primary }}</h1>{% if info.data.synthetic %}<p>The data are synthetic.</p>{% endif %}
<p>{{ info.target.description }}; {{ info.split.description }}</p>{{ metrics | safe }}"""


def write_report(folder: Path) -> Path:
    info = json.loads((folder / "run.json").read_bytes())
    metrics = pd.read_csv(folder / "metrics.csv").to_html(index=False)
    write_atomically(folder / "report.html", jinja2.Template(_PAGE, autoescape=True).render(info=info, metrics=metrics))
    return folder / "report.html"
