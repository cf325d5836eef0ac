"""From the labels in a file to the names of scalp sites."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from trimodal.errors import UnusableError

# Electrode numbers count from 1, so a net's row in an array is its number minus 1.
HYDROCEL_128 = {
    **{22: "Fp1", 9: "Fp2", 33: "F7", 24: "F3", 11: "Fz", 124: "F4", 122: "F8", 45: "T7", 36: "C3", 129: "Cz"},
    **{104: "C4", 108: "T8", 58: "P7", 52: "P3", 62: "Pz", 92: "P4", 96: "P8", 70: "O1", 75: "Oz", 83: "O2"},
    **{29: "FC3", 6: "FCz", 111: "FC4", 42: "CP3", 55: "CPz", 93: "CP4", 39: "FT7", 115: "FT8", 50: "TP7", 101: "TP8"},
}
HYDROCEL_256 = {
    **{37: "Fp1", 18: "Fp2", 47: "F7", 36: "F3", 21: "Fz", 224: "F4", 2: "F8", 69: "T7", 59: "C3", 257: "Cz"},
    **{183: "C4", 202: "T8", 96: "P7", 87: "P3", 101: "Pz", 153: "P4", 170: "P8", 116: "O1", 126: "Oz", 150: "O2"},
}
OLD_NAMES = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}

_ROWS = "NFp Fp AFp AF AFF F FFC FFT FC FT FCC FTT C T CCP TTP CP TP CPP TPP P PPO PO POO O OI I"
_COLUMNS = ["z", *(f"{number}{half}" for number in range(1, 11) for half in ("", "h"))]
_SITES = {f"{row}{column}".upper(): f"{row}{column}" for row in _ROWS.split() for column in _COLUMNS}
_SITES |= {old: new for new, old in OLD_NAMES.items()}

_REFERENCE = re.compile(r"REF\w*|LE|AR|AV|AVG|AVE|CAR|CLE|GND|[AM][12]|A12|A1\+?A2|M1\+?M2|\d+")
_NOT_SCALP = re.compile(
    r"E[OCKMX]G|ERGO|RESP|GSR|EDA|PPG|SPO2|PULSE|PLETH|TEMP|ACC|GYRO|PHOTIC|TRIG|STATUS|MISC|MARK|EVENT|AUX|COUNTER|TIME"
    r"|FLOW|NASAL|THOR|CHEST|ABD|CHIN|LEG|SNOR|SAO2|POSITION|LIGHT|SOUND|BATT"
    r"|^(STI|DC\d|[LR]OC|[LR]PA$|[AM][12]$|HR$)"
)
_LETTERED = re.compile(r"[A-Z]\d+")
_ONLY_ON_A_LETTERED_CAP = re.compile(r"[BDGH]\d+|A([3-9]|[1-3]\d)|C(1[1-9]|[23]\d)")
_FEWEST_IN_A_SERIES = 3
_NUMBERED = re.compile(r"E(\d+)")
_BY_NUMBER = re.compile(r"@(CH|CHAN|CHANNEL|E)?\d+")
_FEWEST_SITES_OF_A_NAMED_CAP = 8
_VERTEX = ("VREF", "VERTEXREFERENCE", "CZ")
_FACE_OF_128 = range(125, 129)


def site(label: str) -> str | None:
    """The 10-05 site that a label such as `EEG FP1-REF` or `T3` names."""
    return _SITES.get(_parts(label)[0])


def channel_name(label: str) -> str | None:
    """The name of a site or of a pair of sites, such as `FP1-F7`, however it is spelt."""
    electrode, against = _parts(label)
    return f"{_SITES[electrode]}-{_SITES[against]}" if electrode in _SITES and against in _SITES else site(label)


def is_bipolar(name: str) -> bool:
    return "-" in name and not name.startswith("@")


def is_hydrocel(labels: Sequence[str]) -> bool:
    return _net([_parts(label)[0] for label in labels]) is not None


def scalp_rows(labels: Sequence[str], rename: Mapping[str, str]) -> dict[str, int]:
    """The position of each scalp channel among `labels`, by its normalised name and sorted by it.

    A channel whose position on the head is unknown is named `@` and its label, which no site can be taken for.
    """
    parts = {row: _parts(label) for row, label in enumerate(labels) if label not in rename}
    names = _names(parts)
    renamed = {row: rename[label] for row, label in enumerate(labels) if rename.get(label)}
    names |= {row: channel_name(name) or f"@{name}" for row, name in renamed.items()}
    rows: dict[str, int] = {}
    for row, name in names.items():
        if rows.setdefault(name, row) != row and not is_bipolar(name):  # a montage may show one pair in two chains
            first, second = sorted((labels[rows[name]], labels[row]))
            raise UnusableError(
                f"its channels '{first}' and '{second}' are both {name}; drop one with the setting media.eeg.rename"
            )
    if not rows:
        raise UnusableError(f"it has no scalp EEG channel among {', '.join(sorted(labels)[:10]) or 'its channels'}")
    return dict(sorted(rows.items()))


@lru_cache(maxsize=1024)
def _parts(label: str) -> tuple[str, str]:
    """The electrode, and what it was recorded against, in upper case."""
    label = label.strip().upper()
    if (indexed := re.fullmatch(r"\d+[\s_:.-]+(\D.*)", label)) and site(indexed[1]):  # as in `12 Fp1`
        label = indexed[1]
    bare = re.sub(r"^EEG[\s_:.-]*(?=\w)|^\d-(?=[A-Z]\d)|[\s.]", "", label)
    electrode, against = [*re.split(r"[-_:/()]", bare), ""][:2]
    if _ONLY_ON_A_LETTERED_CAP.fullmatch(electrode) and against in _SITES:
        return electrode, against
    if electrode not in _SITES and not _NUMBERED.fullmatch(electrode) and not _REFERENCE.fullmatch(electrode):
        return re.sub(r"-(REF|LE)$", "", bare).replace("-", "_"), ""
    return electrode, against


def _net(electrodes: Sequence[str]) -> dict[int, str] | None:
    """The sites of the HydroCel net that these electrodes come from, told by their highest number."""
    numbers = [int(found[1]) for electrode in electrodes if (found := _NUMBERED.fullmatch(electrode))]
    if len(numbers) < _FEWEST_IN_A_SERIES and len(numbers) < sum(electrode in _SITES for electrode in electrodes):
        return None
    highest = max(numbers, default=0)
    return HYDROCEL_128 if 65 < highest <= 129 else HYDROCEL_256 if 200 < highest <= 257 else None


def _is_lettered(electrodes: Sequence[str]) -> bool:
    """Whether they are BioSemi's A1 to H32, whose A1, C3 and F3 are not the sites. A stray label is not enough."""
    telling = sum(bool(_ONLY_ON_A_LETTERED_CAP.fullmatch(electrode)) for electrode in electrodes)
    sites = sum(electrode in _SITES and not re.fullmatch(r"[CFI]\d+", electrode) for electrode in electrodes)
    return telling > sites and (telling >= _FEWEST_IN_A_SERIES or {"A1", "B1"} <= set(electrodes))


def _common_reference(parts: Mapping[int, tuple[str, str]]) -> bool:
    """Whether labels such as `Fp1-Cz` name the site that the cap was recorded against, and are not a montage."""
    against = [other for electrode, other in parts.values() if electrode in _SITES]
    sites = [other for other in against if other in _SITES]
    return len(set(sites)) == 1 and 2 * len(sites) > len(against)


def _names(parts: Mapping[int, tuple[str, str]]) -> dict[int, str]:
    electrodes = [electrode for electrode, _ in parts.values()]
    if _is_lettered(electrodes):
        lettered = {row: name for row, (name, _) in parts.items() if _LETTERED.fullmatch(name)}
        banks = Counter(name[0] for name in lettered.values())
        strays = {bank for bank, size in banks.items() if bank > "H" and size < _FEWEST_IN_A_SERIES}  # M1 and M2
        return {row: f"@{name}" for row, name in lettered.items() if name[0] not in strays}
    if net := _net(electrodes):
        return {row: name for row, (electrode, _) in parts.items() if (name := _on_net(electrode, net))}
    one_reference = _common_reference(parts)
    placed, unplaced = {}, {}
    for row, (electrode, against) in parts.items():
        if electrode not in _SITES:
            if not _NOT_SCALP.search(electrode):
                unplaced[row] = f"@{electrode}"
        elif against in _SITES and not one_reference:
            placed[row] = f"{_SITES[electrode]}-{_SITES[against]}"
        else:
            placed[row] = _SITES[electrode]
    if len(placed) < min(len(unplaced), 2):
        return placed | unplaced
    series = {row: name for row, name in unplaced.items() if _BY_NUMBER.fullmatch(name)}
    is_numbered_cap = len(placed) < _FEWEST_SITES_OF_A_NAMED_CAP and len(series) > 2 * len(placed)
    return placed | series if is_numbered_cap else placed


def _on_net(electrode: str, net: Mapping[int, str]) -> str | None:
    if not (found := _NUMBERED.fullmatch(electrode)):
        return "Cz" if electrode in _VERTEX else _SITES.get(electrode)
    number = int(found[1])
    return None if net is HYDROCEL_128 and number in _FACE_OF_128 else net.get(number, f"@E{number}")
