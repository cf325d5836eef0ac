"""Small cohorts for the tests of splits."""

import numpy as np

from trimodal.learning.target import Target


def target_of(values, kind="binary"):
    values = np.array(values, dtype=float)
    classes = {"binary": 2, "ordered": 3, "score": 0}[kind]
    return Target(kind, values, tuple(map(str, range(classes))))


def ids_of(count):
    return [f"{number:04}" for number in range(count)]


def write_manifest(folder, ids, labels, **columns):
    """A manifest whose speech is a file of random features for each person."""
    folder.mkdir(exist_ok=True)
    rows = [",".join(["participant", "label", "speech", *columns])]
    for at, (person, label) in enumerate(zip(ids, labels, strict=True)):
        np.save(folder / f"{at}.npy", np.random.default_rng(at).normal(size=(4, 8)))
        rows.append(",".join(map(str, [person, label, f"{at}.npy", *(values[at] for values in columns.values())])))
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder
