"""The Methods text and the TRIPOD+AI items, from what really ran. `[@key]` in a text cites a source."""

import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from trimodal.names import SystemName, absent_in, degradation_in
from trimodal.report.citations import as_plain, references
from trimodal.report.content import Run, Section, table
from trimodal.report.shareable.names import corpus_title
from trimodal.report.words import listed, modality_name
from trimodal.stats.descriptives import FEWEST_IN_A_GROUP
from trimodal.stats.scoring import observed_rows

_SCORED = {
    "cross-validation": "the test participants of each fold",
    "dev": "the development partition, with the test partition kept back",
    "test": "the test partition",
}
_METRICS = {
    "binary": "the area under the ROC curve (AUC), macro-averaged F1, sensitivity and specificity",
    "ordered": "the area under the ROC curve (AUC) of each class against the rest, averaged over the ordered classes, "
    "macro-averaged F1 and quadratic weighted kappa",
    "categories": "the area under the ROC curve (AUC) of each class against the rest, averaged over the unordered "
    "classes, macro-averaged F1 and log loss",
    "score": "the mean absolute error (MAE), the root mean squared error (RMSE) and the concordance correlation "
    "coefficient",
}
_FOLDS = re.compile(r": (?:(\d+) repeats of )?(\d+) folds, \d+ people$")
_FOR_CLASSES = "The interval of a proportion was made at least as wide as Wilson's interval."
_FOR_SCORES = "Those of correlations and the RMSE were made at least as wide as Fisher's and the chi-squared interval."
_TESTS = ("increments", "adjusted", "label_permutation", "shortcuts", "confounders", "acquisition")
_OTHER_INTERVALS = {
    "predictive_values": "Intervals of predictive values were propagated from those of sensitivity and specificity.",
    "subgroup_gaps": "Intervals of gaps between subgroups were recovered from the two groups' own intervals (MOVER).",
    "coverage": "The proportion of sessions that received a prediction has a Wilson score interval.",
}


@cache
def _wording() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("methods.toml").read_text(encoding="utf-8"))


def methods_text(run: Run) -> dict[str, str]:
    """Each paragraph, under its heading."""
    tests = run.info["evidence"]["tests"]
    sentences = {
        "Data": _data(run),
        "Preprocessing": (_wording()["steps"][step] for step in run.info["steps"]),
        "Features": _features(run),
        "Models": _models(run),
        "Validation": _validation(run),
        "Performance measures": _measures(run),
        "Statistical tests": (tests[name] for name in _TESTS if name in tests),
        "Software": _software(run),
    }
    text = {heading: paragraph for heading, own in sentences.items() if (paragraph := " ".join(own))}
    for term, citation in _wording()["terms"].items():
        if first := next((heading for heading in text if term in text[heading]), None):
            text[first] = text[first].replace(term, f"{term} {citation}", 1)
    return text


def methods_section(text: Mapping[str, str]) -> Section:
    paragraphs = {heading: as_plain(paragraph) for heading, paragraph in text.items()}
    return Section("Methods", headed=paragraphs, references=references(text.values()))


def withheld_section(run: Run) -> Section:
    aliases = "A name in square brackets stands for one from the data or settings. The run's aliases.json has the key."
    groups = (
        f"Nothing is shown of a group of fewer than {FEWEST_IN_A_GROUP} people, nor any figure that would give theirs "
        "by subtraction. For that reason these tables are incomplete here, and whole in the run's folder: "
        f"{', '.join(run.incomplete)}."
    )
    return Section("What this page withholds", [aliases if run.has_aliases else "", groups if run.incomplete else ""])


def checklist_section(run: Run, text: Mapping[str, str]) -> Section:
    def under(heading: str) -> str:
        return f"See Methods, {heading}." if heading in text else ""

    fitted = run.info["command"] == "run"
    output = "A probability for each class, and a class." if run.has_categories else "A probability, and a class."
    items = {
        "5a Data, 8a Outcome": under("Data"),
        "7 Data preparation": under("Preprocessing"),
        "9b Predictors": under("Features"),
        "11 Missing data, 12c Model and tuning": under("Models") if fitted else "",
        "12a Use of the data": under("Validation"),
        "12e Measures": under("Performance measures"),
        "13 Class imbalance": "No session was over- or under-sampled." if fitted and run.has_classes else "",
        "14 Fairness": "See Subgroups." if len(run.tables["subgroups"]) else "",
        "15 Model output": output if run.has_classes else "An estimate of the score.",
        "18f Code": under("Software"),
        "20a Flow of participants, 21 Numbers analysed": "See People and exclusions.",
        "22 Model specification": "The run's model folder holds all weights and settings." if fitted else "",
        "23a Performance": "See Scores.",
    }
    filled = {item: answer for item, answer in items.items() if answer}
    caption = "The items that a run can fill. Setting, eligibility, sample size, ethics and the rest are for authors."
    return Section("TRIPOD+AI", parts=table("tripod_ai", caption, {"item": filled, "this run": filled.values()}))


def _data(run: Run) -> Iterator[str]:
    data = run.info["data"]
    source = "The synthetic data" if data["synthetic"] else "The data"
    if title := corpus_title(data["layout"]):
        source += f" from the {title} corpus {_wording()['corpora'].get(data['layout'], '')}".rstrip()
    yield f"{source} comprised {data['participants']:,} participants and {data['sessions']:,} sessions."
    yield _outcome(run)
    if (cutoff := run.info["target"]["cutoff"]) is not None and run.has_classes:
        cutoffs = [f"{one:g}" for one in (cutoff if isinstance(cutoff, list | tuple) else [cutoff])]
        yield f"The score was cut into classes at {listed(cutoffs)}; a score equal to a cut-off fell in the higher one."
    if len(own := observed_rows(run.tables["metrics"], run.primary)):
        yield f"Scores describe the {own['n'].iloc[0]:,} distinct participants with an outcome and a test prediction."


def _outcome(run: Run) -> str:
    target = run.info["target"]
    name, classes = target["instrument"] or f"the variable {target['column']}", target["classes"]
    if target["range"]:
        name += " (range {:g} to {:g})".format(*target["range"])
    if not run.has_classes:
        return f"The outcome was {name}, which was predicted as a continuous score."
    if target["kind"] == "binary":
        return f"The outcome was {name}, with {classes[1]} as the positive class and {classes[0]} as the negative one."
    order = "unordered" if run.has_categories else "ordered"
    return f"The outcome was {name}, with the {order} classes {listed(classes)}."


def _features(run: Run) -> Iterator[str]:
    by_modality = defaultdict(list)
    for name, size in _feature_sets(run).items():
        parts = SystemName.parse(name)
        by_modality[parts.modality].append((run.info["recipe"]["encoders"][parts.encoder], size["dims"]))
    for modality, sets in by_modality.items():
        shared = [one for one in _details(sets[0][0]) if all(one in _details(settings) for settings, _ in sets)]
        described = []
        for settings, dims in sets:
            own = [one for one in _details(settings) if one not in shared]
            described.append(", ".join([_encoder(settings), f"in {dims:,} dimensions", *own]))
        if len(sets) > 1:
            described = [f"({number}) {one}" for number, one in enumerate(described, 1)]
        yield f"For {modality_name(modality)}, the features were {'; '.join(described)}."
        if shared:
            yield f"They were computed {listed(shared)}."
    models = [
        f"{_wording()['files'].get(name, name)} at revision {revision[:10]}"
        + "".join(f" {citation}" for word, citation in _wording()["models"].items() if word in name.casefold())
        for name, revision in run.info["models"].items()
    ]
    if models:
        yield f"The analysis used {listed(models)}, pretrained and without fine-tuning."


def _feature_sets(run: Run) -> dict[str, dict[str, int]]:
    return {name: size for name, size in run.info["channels"].items() if size["sessions"]}


def _encoder(settings: Mapping[str, Any]) -> str:
    known, kind = _wording()["encoders"], settings["kind"]
    variants = [settings.get("features"), *(switch for switch in ("levels_only", "debiased") if settings.get(switch))]
    key = next((f"{kind} {variant}" for variant in variants if f"{kind} {variant}" in known), kind)
    return known.get(key, f"the output of the custom encoder {kind}")


def _details(settings: Mapping[str, Any]) -> list[str]:
    if settings["kind"] not in _wording()["encoders"]:  # its settings may mean anything
        return []
    details = []
    if "band" in settings:
        details.append("after band-pass filtering at {:g} to {:g} Hz".format(*settings["band"]))
    if seconds := settings.get("window_seconds") or settings.get("window"):
        details.append(f"in windows of up to {seconds:g} s")
    if "longest" in settings:
        details.append(f"for n up to {settings['longest']}")
    if "speaker" in settings:
        details.append(f"from the {settings['speaker']}'s words")
    return details


def _models(run: Run) -> Iterator[str]:
    recipe, fitted = run.info["recipe"], run.info["command"] == "run"
    systems = [SystemName.parse(name) for name in run.tables["metrics"]["system"].unique()]
    if fitted:
        yield from _heads(run, systems)
    if primary_rule := SystemName.parse(run.primary).rule:
        if primary_rule in recipe["fusion"]:
            fixed = run.info["command"] == "evaluate"
            rule = "a rule that was fixed in advance" if fixed else _rule(run, primary_rule, with_weights=True)
            yield f"The modalities were fused by {rule}."
        used = {system.rule for system in systems} - {primary_rule}
        if others := [_rule(run, name) for name in recipe["fusion"] if name in used]:
            yield f"These fusion rules were run for comparison: {'; '.join(dict.fromkeys(others))}."
        if fitted:
            yield "A modality that a session lacked was masked, and a session with none received no prediction."
    if run.info["command"] == "evaluate":  # when another tool's system was chosen is not known
        yield f"The primary system was {run.primary}."
    else:
        yield f"The primary system ({run.primary}) was specified before scoring."
    if "threshold" in run.info["evidence"]["tests"]:
        yield run.info["evidence"]["tests"]["threshold"]


def _heads(run: Run, systems: list[SystemName]) -> Iterator[str]:
    recipe = run.info["recipe"]

    def described(name: str) -> str:
        kind = recipe["heads"][name]["kind"]
        return _wording()["heads"].get(kind, f"the custom model {kind}")

    if recipe["heads"][recipe["head"]]["kind"] == "estimator":  # a pipeline gets them unscaled
        yield "Any unmeasured value was replaced by the mean of the training data."
    else:
        yield "Features were scaled with statistics of the training data, whose mean replaced any unmeasured value."
    yield f"Each feature set was modelled by {described(recipe['head'])}."
    for name in dict.fromkeys(system.head for system in systems if system.head):
        encoders = dict.fromkeys(system.encoder for system in systems if system.head == name)
        yield f"The {listed(list(encoders))} features were also modelled by {described(name)} ({name})."
    if recipe["heads"][recipe["head"]].get("calibrate", True):
        yield "Predictions were calibrated on out-of-fold predictions for the training participants."
    inputs = Counter(SystemName.parse(name).modality for name in _feature_sets(run))
    for modality, chosen in recipe["modalities"].items():
        if modality in inputs:
            inputs[modality] = len(chosen)
            yield f"The prediction for {modality_name(modality)} came from {listed(chosen)}."
    if several := [modality_name(modality) for modality, count in inputs.items() if count > 1]:
        screened = "by their out-of-fold performance and the probability that they carry any signal"
        weights = "equally" if run.is_from_first_release else screened
        yield f"For {listed(several)}, the feature sets' predictions were averaged, weighted {weights}."


def _rule(run: Run, name: str, with_weights: bool = False) -> str:
    known, settings = _wording()["fusion"], run.info["recipe"]["fusion"][name]
    kind = settings["kind"]
    text = known.get(f"{kind} {run.info['target']['kind']}") or known.get(kind, f"the custom rule {kind}")
    if with_weights and kind in ("weighted", "bayesian", "quality_weighted"):
        text += f", with {_wording()['weights'].get(settings.get('weights'), 'weights that were fixed in advance')}"
    return text


def _validation(run: Run) -> Iterator[str]:
    split = run.info["split"]
    if run.info["command"] == "evaluate":
        yield "Predictions came from another tool and were scored as given, with no further fitting."
    elif run.info["command"] == "validate":
        yield "A saved model was applied unchanged, to the participants who were not in its own corpus."
    else:
        if folds := _FOLDS.search(split["description"]):
            repeated = f", repeated {folds[1]} times" if folds[1] else ""
            design = f"{folds[2]}-fold cross-validation{repeated}"
            yield f"The data were split by participant for {design} (split: {split['description'].rpartition(':')[0]})."
        else:
            yield f"The data were split by participant ({split['description']})."
        yield f"The reported scores are those of {_SCORED[split['partition']]}."
        yield "Every fitted step, including scaling and tuning, used only the training participants of its fold."
    conditions = run.tables["metrics"]["condition"].unique()
    if any(map(absent_in, conditions)):
        yield "The trained systems were also tested with modalities masked."
    if kinds := sorted({kind.replace("_", " ") for kind, _ in filter(None, map(degradation_in, conditions))}):
        yield f"The systems were tested without retraining on degraded test recordings ({', '.join(kinds)})."
    if len(run.tables.get("learning_curve", ())):
        yield "For a learning curve, the primary system was refitted on subsets of each fold's training participants."


def _measures(run: Run) -> Iterator[str]:
    evidence = run.info["evidence"]
    yield f"Performance was measured by {_METRICS[run.info['target']['kind']]}."
    if folds := _FOLDS.search(run.info["split"]["description"]):
        within = ", except that the AUC compared pairs within a fold only" if run.has_classes else ""
        yield f"Metrics were computed from the pooled test predictions of all folds{within}."
        if folds[1]:
            yield "They were computed for each repeat, and then averaged."
    if about := evidence["intervals"].get("metrics"):
        method, _, widened = about["method"].partition(";")
        if "repeats" not in run.info["split"]["description"]:
            pooled = ", with the draws of any repeats pooled" if run.info["command"] == "evaluate" else ""
            method = method.replace(", with the draws of all repeats pooled", pooled)
        resamples = f"{evidence['bootstrap']:,} resamples of participants"
        yield f"The 95% confidence intervals came from {resamples}, by the {method}."
        if widened and run.is_from_first_release:
            yield f"They were,{widened}."
        elif widened:
            yield _FOR_CLASSES if run.has_classes else _FOR_SCORES
    if "increments" in evidence["intervals"]:
        yield "Differences between systems used the same resamples for both."
    if len(run.tables["net_benefit"]):
        yield "Clinical utility was assessed by decision curve analysis [@vickers2006]."
    yield from (sentence for name, sentence in _OTHER_INTERVALS.items() if name in evidence["intervals"])


def _software(run: Run) -> Iterator[str]:
    versions, recipe = run.info["versions"], run.info["recipe"]["name"]
    named = "a custom recipe" if recipe == "recipe" else f"the recipe {recipe}"  # what an unnamed one is called
    settings = listed([*([named] if recipe else []), f"random seed {run.info['seed']}"])
    yield f"The analysis used trimodal {versions.get('trimodal', '')} on Python {versions['python']}, with {settings}."
