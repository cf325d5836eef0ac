"""The allow-list: which tables, columns and facts of a run may be shared. Whatever is not listed here stays private."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from trimodal.learning.target import Target, TargetSettings
from trimodal.report.findings import answers, tests_used
from trimodal.report.shareable.cohort import Cohort, Tables, blanked, is_small, protect_scores
from trimodal.report.shareable.curves import protect_curves
from trimodal.report.shareable.groups import count_exclusions, protect_groups
from trimodal.report.shareable.names import Aliases, run_id, shareable_corpus_name
from trimodal.report.shareable.settings import shareable_recipe
from trimodal.report.shareable.wording import shareable_notes, shareable_reason, shareable_sections
from trimodal.run_info import RunInfo, Step
from trimodal.stats.descriptives import FEWEST_IN_A_GROUP
from trimodal.stats.increments import effect_of
from trimodal.stats.scoring import COLUMNS

EXPORTED = (
    *("metrics", "increments", "shapley", "label_permutation", "shortcuts", "confounders", "calibration", "confusion"),
    *("acquisition", "predictive_values", "net_benefit", "subgroups", "coverage", "flow", "costs", "seeds"),
    *("adjusted", "equivalence", "subgroup_gaps", "no_skill", "agreement", "learning_curve", "targets", "per_class"),
    *("published", "optimistic", "binary_metrics", "score_metrics", "score_increments", "score_optimistic"),
    *("task_ablation", "task_friedman", "task_pairs", "attribution", "attribution_top", "attribution_stability"),
)
ON_THE_PAGE_ONLY = ("participants", "curves", "reliability", "risk_coverage")
_COUNTS = {"n", "other_n", "people"}
_NUMBERS = _COUNTS | {
    *("sessions", "answered", "positives", "value", "low", "high", "mean", "sd", "fold_mean", "fold_sd", "lowest"),
    *("highest", "seeds", "gain", "reference_value", "adjusted_gain", "adjusted_low", "adjusted_high", "margin"),
    *("equivalent", "share", "p_value", "p_holm", "p_shuffle", "p_residual", "observed", "null_mean", "null_high"),
    *("permutations", "chance", "primary_value", "flagged", "r2", "sensitivity", "specificity", "precision"),
    *("predicted", "prevalence", "ppv", "ppv_low", "ppv_high", "npv", "npv_low", "npv_high", "threshold"),
    *("net_benefit", "treat_all", "coverage", "risk", "other_value", "gap", "constant", "random", "parameters"),
    *("fit_seconds", "training_people", "nested", "nested_sd", "optimistic", "optimistic_sd", "published"),
    *("published_sd", "this_run", "this_run_sd", "mean_rank", "binary_accuracy", "combinations", "statistic"),
    *("blocks", "critical_difference", "p_nemenyi", "cliffs_delta", "rank", "attribution", "seed_sd", "removal"),
    *("share_of_seeds_in_top", "spearman", "kendall", "seed_agreement"),
}
_OUR_WORDS = {"metric", "measure", "level", "stage", "source", "ranking", "verdict", "effect", "description"}
"""Columns whose text comes from this package's code, except in `published`."""
_FIXED_TESTS = ("label_permutation", "confounders", "shortcuts", "threshold")
_SPLIT_SHAPE = re.compile(
    r": ((\d+ repeats of )?(\d+ folds|a hold-out), \d+ people|(\d+ (train|dev|validation|test),? )+people)$"
)
_TOO_FEW = f"Fewer than {FEWEST_IN_A_GROUP} people were scored, so their results are not shown here."


@dataclass(frozen=True, eq=False)
class Shareable:
    """`info` and `tables` are laid out as a `Result`'s, but `exclusions` has a row for each reason."""

    info: RunInfo
    tables: Tables
    lost_recordings: int
    incomplete: list[str]
    """The tables from which something was withheld to protect a small group."""
    has_aliases: bool


def shareable_view(info: RunInfo, saved: Tables) -> tuple[Shareable, dict[str, str]]:
    """The view, and the private key to its aliases. `saved` has a run's tables as they read back from its folder."""
    names, private = Aliases(), in_todays_layout(info, saved)
    cohort = Cohort.of(private, info["primary"], info["target"]["classes"], info["target"]["kind"] == "categories")
    protected = _protected(private, cohort, info)
    target = _target(info, names)
    tables = {name: _with_allowed_columns(name, table, names) for name, table in protected.items()}
    tables["exclusions"] = _exclusions(saved["exclusions"], cohort, names)
    incomplete = [name for name, table in protected.items() if _has_lost_cells(table, private[name])]
    lost = int((saved["exclusions"]["modality"] != "").sum())
    facts = _facts(info, tables, target, names)
    if is_small(cohort.people):
        facts["answers"]["people"] = [_TOO_FEW]
    return Shareable(facts, tables, lost, incomplete, bool(names.key())), names.key()


def in_todays_layout(info: RunInfo, saved: Tables) -> dict[str, pd.DataFrame]:
    """With the tables and columns that an earlier release did not write."""
    tables = dict(saved)
    for name, columns in COLUMNS.items():
        tables[name] = tables.get(name, pd.DataFrame()).reindex(columns=columns.split())
    if "effect" not in saved["increments"]:
        gains = tables["increments"]
        strata = " and ".join(info["evidence"]["strata"])
        reasons = np.where(gains["verdict"] == "confounded", strata, "the permutation tests did not run")
        tables["increments"] = gains.assign(effect=list(map(effect_of, gains["low"], gains["high"])), reason=reasons)
    return tables


def _protected(private: Tables, cohort: Cohort, info: RunInfo) -> dict[str, pd.DataFrame]:
    tables = {name: private[name] for name in (*EXPORTED, *ON_THE_PAGE_ONLY) if name in private}
    if cohort.people < FEWEST_IN_A_GROUP:
        tables = {name: table if name == "flow" else table.head(0) for name, table in tables.items()}
        return protect_scores(tables, cohort) | {"curves": tables["curves"].drop(columns="threshold")}
    tables = protect_scores(tables, cohort)
    tables |= protect_groups({**private, "confusion": tables["confusion"]}, cohort)
    tables |= protect_curves(tables, cohort)
    if info["evidence"].get("transfer") or info["split"]["name"].startswith("leave-one-"):
        # Each fold is a group, so the mean over folds, less the listed groups' scores, would give the others'.
        tables = {name: blanked(table, True, ["fold_mean", "fold_sd"]) for name, table in tables.items()}
    return tables


def _has_lost_cells(table: pd.DataFrame, whole: pd.DataFrame) -> bool:
    return len(table) < len(whole) or bool(pd.isna(table.to_numpy()).sum() > pd.isna(whole.to_numpy()).sum())


def _with_allowed_columns(name: str, table: pd.DataFrame, names: Aliases) -> pd.DataFrame:
    rules = _naming_rules(names)
    if name == "published":
        rules |= {column: partial(names.name, column) for column in ("source", "metric", "note")}
    columns: dict[str, Any] = {}
    for column, values in table.items():
        if column in rules:
            texts = ["" if pd.isna(value) else str(value) for value in values.tolist()]
            shared = {text: text and rules[column](text) for text in dict.fromkeys(texts)}
            columns[column] = pd.Series([shared[text] for text in texts], table.index, dtype=object)
        elif column in ("group", "other"):
            columns[column] = pd.Series(map(names.group, table["covariate"], values), table.index, dtype=object)
        elif column == "reason":
            columns[column] = pd.Series(map(partial(_why, names), table["verdict"], values), table.index, dtype=object)
        elif column in _COUNTS:
            columns[column] = values.astype("Int64")
        elif column in _NUMBERS:
            columns[column] = pd.to_numeric(values)
        elif column in _OUR_WORDS:
            columns[str(column)] = values
    return pd.DataFrame(columns).reset_index(drop=True)


def _naming_rules(names: Aliases) -> dict[Any, Callable[[str], str]]:
    """For each column that can hold a user's name, what is shared in its place."""

    def class_name(text: str) -> str:
        heading, name = ("class ", text.removeprefix("class ")) if text.startswith("class ") else ("", text)
        return heading + names.name("class", name)

    def choice(text: str) -> str:
        if not text.startswith("weights "):
            return names.name("choice", text)
        pairs = (pair.rpartition(" ") for pair in text.removeprefix("weights ").split(", "))
        return "weights " + ", ".join(f"{names.system(name)} {names.name('weight', share)}" for name, _, share in pairs)

    return {
        **dict.fromkeys(("system", "reference", "channel"), names.system),
        **dict.fromkeys(("label", "prediction", "class"), class_name),
        **dict.fromkeys(("task", "tasks", "first", "second"), names.tasks),
        **dict.fromkeys(("covariate", "target"), names.covariate),
        **dict.fromkeys(("modality", "baseline"), names.modalities),
        "condition": names.condition,
        "feature": names.feature,
        "chosen_on_test": choice,
    }


def _why(names: Aliases, verdict: str, reason: str) -> str:
    """A confounded verdict names its covariates, and one that was not tested has a fixed reason."""
    if verdict == "confounded":
        return " and ".join(map(names.covariate, reason.split(" and ")))
    return reason if verdict == "not tested" else ""


def _exclusions(exclusions: pd.DataFrame, cohort: Cohort, names: Aliases) -> pd.DataFrame:
    rows = exclusions.assign(
        modality=exclusions["modality"].map(lambda name: name and names.modality(name)),
        reason=exclusions["reason"].map({reason: shareable_reason(reason) for reason in exclusions["reason"].unique()}),
        label=exclusions["label"].map(lambda label: f"{label:g}" if isinstance(label, float) else str(label)),
    )
    return count_exclusions(rows, cohort, ["0", "1"] if len(cohort.classes) == 2 else list(cohort.classes.index))


def _target(info: RunInfo, names: Aliases) -> dict[str, Any]:
    private = info["target"]
    classes = [names.name("class", name) for name in private["classes"]]
    settings = {
        "column": private["column"] and names.covariate(private["column"]),
        "instrument": private["instrument"] and names.name("instrument", private["instrument"]),
        "cutoff": private["cutoff"],
        "range": private["range"],
    }
    description = Target(private["kind"], np.empty(0), tuple(classes), TargetSettings(**settings)).describe()
    positive = classes[1] if private["positive"] is not None else None
    return settings | {"kind": private["kind"], "positive": positive, "classes": classes, "description": description}


def _facts(info: RunInfo, tables: Tables, target: dict[str, Any], names: Aliases) -> RunInfo:
    """Every sentence that names something is made again, from the shareable tables."""
    primary, evidence, recipe = names.system(info["primary"]), _evidence(info, tables, names), info["recipe"]
    covariates, transfer = evidence.get("covariates", []), evidence.get("transfer", "")
    data: dict[str, Any] = dict(info["data"])
    facts = {
        **{name: cast(dict, info)[name] for name in ("command", "seed", "versions", "finished")},
        "primary": primary,
        "modalities": sorted(map(names.modality, info["modalities"])),
        "target": target,
        "split": {"description": _split(info, names), "partition": info["split"]["partition"]},
        "data": {name: data[name] for name in ("synthetic", "participants", "sessions")}
        | {"layout": names.name("layout", data["layout"])},
        "channels": {
            names.system(name): {fact: size[fact] for fact in ("dims", "participants", "sessions", "segments")}
            for name, size in info.get("channels", {}).items()
            if not is_small(size["participants"])
        },
        "models": {names.model(name, revision): revision for name, revision in info.get("models", {}).items()},
        "title": _title(info),
        "identity": {"run": run_id(info)},
        "steps": [step for step in info.get("steps", ()) if step in get_args(Step)],
        "recipe": shareable_recipe(recipe, names),
        "evidence": evidence,
        "answers": answers(tables, primary, target["description"], covariates, evidence["permutations"], transfer),
        "notes": shareable_notes(info["notes"], target["description"]),
        "sections": list(shareable_sections(info.get("sections", ()), tables, recipe, names)),
    }
    return cast(RunInfo, facts)


def _title(info: RunInfo) -> str:
    """The title is the one text of the user's that is copied, since it is set for nothing else."""
    data = info["data"]
    if title := info.get("title") or shareable_corpus_name(data["layout"], data.get("path")):
        return title
    kind = "synthetic corpus" if data["synthetic"] else "unnamed corpus"
    return f"{kind} of {data['participants']:,} people"


def _evidence(info: RunInfo, tables: Tables, names: Aliases) -> dict[str, Any]:
    private: dict[str, Any] = dict(info["evidence"])
    fixed = ("metric", "alpha", "bootstrap", "permutations", "refitted", "strata", "confounded", "intervals")
    evidence = {name: private[name] for name in fixed}
    tests = {name: sentence for name, sentence in private["tests"].items() if name in _FIXED_TESTS}
    if "covariates" in private:
        evidence["covariates"] = list(map(names.covariate, private["covariates"]))
        evidence["transfer"] = names.covariate(private["transfer"])
        tests |= tests_used(tables, private["permutations"], evidence["covariates"], evidence["transfer"])
    elif "increments" in private["tests"]:  # the first release's test, whose sentence names no column of the user's
        tests["increments"] = private["tests"]["increments"]
    return evidence | {"tests": tests}


def _split(info: RunInfo, names: Aliases) -> str:
    split = info["split"]
    if info["command"] != "run":
        return split["description"]
    shape = _SPLIT_SHAPE.search(split["description"])
    return names.name("split", split["name"]) + (shape[0] if shape else "")
