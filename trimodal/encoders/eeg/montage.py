"""Which channels an encoder takes, and what it references them to."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.eeg.names import is_bipolar, site

ChannelSet = Literal["auto", "all", "10-20", "tridep-29", "tridep-19"]
Reference = Literal["auto", "average", "recorded"]

CHANNEL_SETS = {
    name: tuple(sites.split())
    for name, sites in {
        "10-20": "Fp1 Fp2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T7 T8 P7 P8 Fz Cz Pz",  # in CBraMod's pretraining order
        "tridep-29": "Fp2 Fp1 Fz F7 F3 F4 F8 FT7 FC3 FCz FC4 FT8 C3 C4 T7 "
        "CP3 CPz CP4 T8 TP7 P3 Pz P4 TP8 P7 P8 O1 Oz O2",
        "tridep-19": "Fp2 Fp1 F7 F3 F4 F8 FCz C3 C4 T7 CPz T8 P3 Pz P4 P7 P8 O1 O2",
    }.items()
}

_DENSE_ABOVE = 32
_FEWEST_TO_AVERAGE = 8


def pick_channels(wanted: ChannelSet | Sequence[str], present: Sequence[str]) -> list[str]:
    """The wanted channels that the recording has, in the order wanted."""
    if wanted in ("auto", "all"):
        spread = [name for name in present if name in (*CHANNEL_SETS["tridep-29"], "Cz")]
        thinned = wanted == "auto" and len(present) > _DENSE_ABOVE and len(spread) >= _FEWEST_TO_AVERAGE
        return spread if thinned else list(present)
    names = CHANNEL_SETS[wanted] if isinstance(wanted, str) else [site(name) or name for name in wanted]
    if picked := [name for name in dict.fromkeys(names) if name in present]:
        return picked
    raise UnusableError(
        f"it has none of the channels {', '.join(names[:4])}{', ...' * (len(names) > 4)}; it has "
        f"{', '.join(present[:4])}{', ...' * (len(present) > 4)}; name its sites with the setting media.eeg.rename"
    )


def reference_rows(reference: Reference, names: Sequence[str]) -> np.ndarray:
    """Which channels are averaged into the reference; none, to keep the recorded one."""
    if reference != "auto":
        return np.full(len(names), reference == "average")
    standard = np.isin(names, CHANNEL_SETS["10-20"])
    if standard.sum() >= _FEWEST_TO_AVERAGE:  # the same sites whatever the cap, so that files can be compared
        return standard
    return np.full(len(names), len(names) >= _FEWEST_TO_AVERAGE and not any(map(is_bipolar, names)))
