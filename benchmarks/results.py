"""Writes docs/results.md: the recipe `fast` on each real corpus, beside plain baselines on the same folds.

python -m benchmarks.results [DATA]
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

import trimodal
from benchmarks import plain_baselines
from benchmarks.harness import DATA
from tests.support.simulated_faces import ufnet
from trimodal import Corpus, Result
from trimodal.names import OBSERVED, SystemName
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.increments import MEAN, improvement

RECIPE = "fast"
SCORES_ONLY = {"evidence.permutations": 0, "conditions.missing": "none"}
OTHER_REPEATS = 20
METRICS = {"macro_f1": ("macro-F1", 3), "auc": ("AUC", 3), "rmse": ("RMSE", 2)}
SHORTCUTS = {"interviewer": "the interviewer's words", "acquisition": "how it was recorded", "duration": "clip length"}


@dataclass(frozen=True)
class Study:
    name: str
    task: str
    metric: str
    baselines: plain_baselines.Baselines
    published: str
    variants: int
    """How many of our own systems are known to have been scored on it, this one included. Raise it with each trial."""


STUDIES = [
    Study(
        "mumtaz",
        "Major depression against controls, from the first 40 s of each resting EEG (Mumtaz et al. 2016)",
        "macro_f1",
        plain_baselines.eeg,
        "Balanced accuracy 0.956 (CBraMod's paper), for windows of the full recordings of ten test people. "
        "We have it at second hand, with a rerun that got 0.893",
        8,
    ),
    Study(
        "pdch",
        "HAMD-17 total, from the patient's words in a Mandarin consultation (PDCH)",
        "rmse",
        plain_baselines.chinese_text,
        "None that we found for the total. Its authors give language models the whole dialogue, the doctor included",
        5,
    ),
    Study(
        "ufnet",
        "Parkinson's disease, from ready features of a smile and the voice (Islam et al. 2025)",
        "auc",
        plain_baselines.tables,
        "AUC 0.930 (Islam et al.), with finger tapping and WavLM features too, on one test split, "
        "and with uncertain cases withheld",
        2,
    ),
    Study(
        "ravdess",
        "Acted sadness against neutral speech (Livingstone and Russo 2018)",
        "macro_f1",
        plain_baselines.speech,
        "None: these two classes are our own subset",
        11,
    ),
    Study(
        "eegmat",
        "Mental arithmetic against rest, from 60 s of EEG (Zyma et al. 2019)",
        "macro_f1",
        plain_baselines.eeg,
        "None that we could check for these 60 s excerpts",
        6,
    ),
]

PAGE = Path(__file__).with_name("results_page.txt").read_text(encoding="utf-8")


def shown(metric: str, value: float, *interval: float, sign: str = "") -> str:
    numbers = [f"{number:{sign}.{METRICS[metric][1]}f}" for number in (value, *interval)]
    return f"{numbers[0]} ({numbers[1]} to {numbers[2]})" if interval else numbers[0]


def rows_of(result: Result, system: str) -> pd.DataFrame:
    table = result.predictions
    return table[(table["system"] == system) & (table["condition"] == OBSERVED)]


def scores_of(result: Result, metric: str) -> pd.DataFrame:
    table = result.metrics
    return table[(table["metric"] == metric) & (table["condition"] == OBSERVED)].set_index("system")


def best_of(scores: pd.Series, metric: str) -> str:
    return (improvement(metric) * scores).idxmax()


def gain_over(result: Result, other: pd.DataFrame, metric: str) -> list[float]:
    """The primary system's gain over other predictions for the same folds, and its interval."""
    both = pd.concat([rows_of(result, result.primary), other.assign(system="other")], ignore_index=True)
    paired = replace(result, tables={**result.tables, "predictions": both})
    return list(trimodal.compare([paired], [result.primary, "other"], metric).pairs.loc[0, ["gain", "low", "high"]])


def score_row(study: Study, corpus: Corpus, result: Result) -> list[str]:
    metric, scores, tested = study.metric, scores_of(result, study.metric), rows_of(result, result.primary)
    plain = {one.name: one.predict(tested[~tested["abstained"]]) for one in study.baselines(corpus)}
    arrays = PredictionArrays.of(pd.concat(plain.values(), ignore_index=True), result.info["target"]["kind"])
    plain_scores = pd.Series(arrays.metrics()[metric].value, arrays.systems)
    baseline, shortcut = best_of(plain_scores, metric), best_of(scores["value"].filter(like="shortcut:"), metric)
    kind = shortcut.removeprefix("shortcut:")
    mean = f"; the mean alone gives {shown(metric, scores.at[MEAN, 'value'])}" if MEAN in scores.index else ""
    return [
        f"`{study.name}`",
        f"{scores.at[result.primary, 'n']:,}",
        METRICS[metric][0],
        f"**{shown(metric, *scores.loc[result.primary, ['value', 'low', 'high']])}**",
        f"{shown(metric, plain_scores[baseline])}, {baseline}{mean}",
        shown(metric, *gain_over(result, plain[baseline], metric), sign="+"),
        f"{shown(metric, scores.at[shortcut, 'value'])}, {SHORTCUTS.get(kind, kind)}",
    ]


def encoder_rows(study: Study, corpus: Corpus, result: Result) -> tuple[list[list[str]], list[str]]:
    """A row for each encoder, and those whose presence is a clear loss."""
    metric, scores, rows, losses = study.metric, scores_of(result, study.metric), [], []
    for system in scores.index:
        if (encoder := SystemName.parse(system).encoder) in (None, "", "ready"):
            continue
        lesser = trimodal.run(corpus, RECIPE, overrides=SCORES_ONLY | {f"encoders.{encoder}": "none"})
        gain = gain_over(result, rows_of(lesser, lesser.primary), metric)
        values = scores.at[system, "value"], scores_of(lesser, metric).at[lesser.primary, "value"]
        cells = [*(shown(metric, value) for value in values), shown(metric, *gain, sign="+")]
        rows.append([f"`{study.name}`", f"`{encoder}`", *cells])
        if gain[2] < 0:
            losses.append(f"`{encoder}` on `{study.name}`")
    return rows, losses


def on_other_folds(study: Study, corpus: Corpus) -> list[str]:
    """The row of scores under new repeats, in place of the corpus's shipped split."""
    corpus = replace(corpus, split=None)
    result = trimodal.run(corpus, RECIPE, overrides=SCORES_ONLY | {"split.repeats": OTHER_REPEATS})
    return score_row(study, corpus, result)


def as_table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def page(data: Path) -> str:
    scores, encoders, losses = [], [], []
    for study in STUDIES:
        corpus = ufnet(data) if study.name == "ufnet" else trimodal.load(data / study.name)
        result = trimodal.run(corpus, RECIPE, overrides=SCORES_ONLY)
        rows, lost = encoder_rows(study, corpus, result)
        scores.append(score_row(study, corpus, result))
        encoders += rows
        losses += lost
        print(as_table([scores[-1], *rows]), flush=True)
    ours, plain = on_other_folds(STUDIES[0], trimodal.load(data / STUDIES[0].name))[3:5]
    return PAGE.format(
        other_folds=f"{OTHER_REPEATS} other repeats, trimodal scores {ours.strip('*')} and the best baseline {plain}",
        scores=as_table(scores),
        studies=as_table([[f"`{one.name}`", one.task, one.published, str(one.variants)] for one in STUDIES]),
        encoders=as_table(encoders),
        withdrawal=f"That holds for {', '.join(losses)}."
        if losses
        else "None shows such a loss, so none is withdrawn.",
    )


if __name__ == "__main__":
    text = page(Path(sys.argv[1]) if sys.argv[1:] else DATA)
    (Path(__file__).resolve().parents[1] / "docs" / "results.md").write_text(text, encoding="utf-8")
