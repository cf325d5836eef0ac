"""The content of `run.json`. docs/run-folder.md says what each key means."""

from typing import Any, Literal, NotRequired, TypedDict

from trimodal.learning.target import Target

Step = Literal["face tracking", "diarization", "transcription", "blink removal"]


class SplitInfo(TypedDict):
    name: str
    description: str
    partition: str


class DataInfo(TypedDict):
    """`evaluate` reads no corpus, and so has only the required keys."""

    layout: str
    synthetic: bool
    participants: int
    sessions: int
    items: NotRequired[int]
    path: NotRequired[str | None]
    options: NotRequired[dict[str, Any]]
    language: NotRequired[str | None]
    fingerprint: NotRequired[str]


class EvidenceInfo(TypedDict):
    metric: str
    alpha: float
    bootstrap: int
    permutations: int
    refitted: bool
    strata: list[str]
    covariates: NotRequired[list[str]]
    transfer: NotRequired[str]
    confounded: bool
    intervals: dict[str, dict[str, str]]
    tests: dict[str, str]


class SectionInfo(TypedDict):
    title: str
    text: list[str]
    tables: dict[str, str]
    brief: NotRequired[list[str]]


class Origin(TypedDict):
    """Where the predictions came from: the part that each command supplies."""

    command: Literal["run", "validate", "evaluate"]
    primary: str
    modalities: list[str]
    split: SplitInfo
    data: DataInfo
    channels: NotRequired[dict[str, dict[str, int]]]
    """The size of each feature set."""
    models: NotRequired[dict[str, str]]
    steps: NotRequired[list[Step]]
    """What was done to recordings before they were encoded."""
    notes: list[str]
    recipe: dict[str, Any]
    seed: int
    identity: dict[str, str]


class RunInfo(Origin):
    title: NotRequired[str]
    target: dict[str, Any]
    versions: dict[str, str]
    finished: str
    findings: list[str]
    answers: dict[str, list[str]]
    evidence: EvidenceInfo
    sections: NotRequired[list[SectionInfo]]


def describe_target(target: Target) -> dict[str, Any]:
    facts = {"kind": target.kind, "classes": list(target.classes), "description": target.describe()}
    return {**target.settings.model_dump(mode="json"), **facts}
