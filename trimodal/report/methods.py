"""The methods paragraph and the TRIPOD+AI items, from what really ran."""

from collections import defaultdict
from pathlib import PureWindowsPath

from trimodal.report.content import Run, Section, table

_SCORED = {
    "cross-validation": "the test people of each fold",
    "dev": "the dev partition, with the test partition kept back",
    "test": "the test partition",
}
_METRICS = "Metrics are pooled over a repeat's test predictions and averaged over repeats."
_WITHIN_FOLDS = "The AUC compares pairs within a fold only, and F1 is the unweighted mean over classes."


def methods_section(run: Run) -> Section:
    tests = run.info["evidence"]["tests"]
    sentences = [
        _data(run),
        _outcome(run),
        _features(run),
        _validation(run),
        _models(run),
        tests.get("threshold", ""),
        _measures(run),
        *(tests.get(name, "") for name in ("increments", "label_permutation", "shortcuts", "confounders")),
        _software(run),
    ]
    return Section("Methods", [" ".join(filter(None, sentences))])


def checklist_section(run: Run) -> Section:
    fitted, answers = run.info["command"] == "run", run.info["answers"]
    output = "A probability, and a class. " + run.info["evidence"]["tests"].get("threshold", "")
    items = {
        "5a Data": _data(run),
        "8a Outcome": _outcome(run),
        "9b Predictors": _features(run),
        "11 Missing data": fitted * "A missing channel was masked, and a session with none got no prediction. "
        + fitted * "A feature that could not be measured took the training mean.",
        "12a Use of the data": _validation(run),
        "12c Model and tuning": _models(run),
        "12e Measures": _measures(run),
        "13 Class imbalance": fitted * run.has_classes * "No session was over- or under-sampled.",
        "14 Fairness": bool(len(run.tables["subgroups"])) * "Scores and coverage are given by subgroup.",
        "15 Model output": output if run.has_classes else "An estimate of the score.",
        "18f Code": _software(run),
        "20a Flow of participants": "See People and exclusions.",
        "21 Numbers analysed": " ".join(answers["people"]),
        "22 Model specification": fitted * "The run's model folder holds all weights and settings.",
        "23a Performance": " ".join(answers["performance"]),
    }
    filled = {item: text for item, text in items.items() if text}
    caption = "The items that a run can fill. Setting, eligibility, sample size, ethics and the rest are for authors."
    return Section("TRIPOD+AI", parts=table("tripod_ai", caption, {"item": filled, "this run": filled.values()}))


def _data(run: Run) -> str:
    data = run.info["data"]
    segments = max((channel["segments"] for channel in run.info.get("channels", {}).values()), default=0)
    finer = f", in {data['items']:,} items and up to {segments:,} segments a channel" if segments else ""
    source = "The synthetic data" if data["synthetic"] else "The data"
    counted = f"{data['participants']:,} people and {data['sessions']:,} sessions"
    return f"{source} ({data['layout']} layout) held {counted}{finer}."


def _outcome(run: Run) -> str:
    return f"The target was {run.info['target']['description']}."


def _features(run: Run) -> str:
    by_modality = defaultdict(list)
    for name, channel in run.info.get("channels", {}).items():
        modality, _, encoder = name.partition("@")
        if channel["sessions"]:
            by_modality[modality].append(f"{encoder} ({channel['dims']:,} dims)")
    listed = "; ".join(f"{modality}: {', '.join(encoders)}" for modality, encoders in by_modality.items())
    models = ", ".join(
        f"{_without_folders(name)} at {revision[:10]}" for name, revision in run.info.get("models", {}).items()
    )
    return (
        bool(listed) * f"Frozen encoders gave the features ({listed})."
        + bool(models) * f" The pretrained models were {models}."
    )


def _without_folders(model: str) -> str:
    """A hub name stays whole; a path may name its user."""
    parts = PureWindowsPath(model).parts
    return model if len(parts) <= 2 and not PureWindowsPath(model).anchor else parts[-1]


def _validation(run: Run) -> str:
    split = run.info["split"]
    if run.info["command"] == "evaluate":
        return "Predictions came from another tool, and were scored as given; nothing was fitted here."
    if run.info["command"] == "validate":
        return "A saved model was applied unchanged, to the people who were not in its own corpus."
    return (
        f"People were split as wholes ({split['description']}). "
        f"The scores are those of {_SCORED[split['partition']]}. "
        "Scaling, tuning, calibration, fusion weights and thresholds were fitted on each fold's training people alone."
    )


def _models(run: Run) -> str:
    recipe, fused = run.info["recipe"], ":" in run.primary
    heads = ", ".join(dict.fromkeys(one.get("kind", name) for name, one in recipe.get("heads", {}).items()))
    systems = run.tables["metrics"]["system"].unique()
    rules = ", ".join(name for name in recipe["fusion"] if any(system.endswith(f":{name}") for system in systems))
    return (
        bool(heads) * f"The heads were {heads} (recipe {recipe.get('name')}). "
        + (fused and bool(rules)) * f"The fusion rules were {rules}. "
        + f"The primary system, named beforehand, was {run.primary}."
    )


def _measures(run: Run) -> str:
    return " ".join(filter(None, [_METRICS, run.has_classes * _WITHIN_FOLDS, run.interval_method("metrics")]))


def _software(run: Run) -> str:
    versions = run.info["versions"]
    software = f"trimodal {versions.get('trimodal', '')} on Python {versions['python']}"
    return f"The analysis used {software}, with seed {run.info['seed']}."
