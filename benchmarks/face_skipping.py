"""How well `behaviour` with `fast`'s frame rate agrees with that of every frame.

The thresholds were chosen on the other six GRID clips, `interview.mp4` and the first 10 s of `still_face.mp4`.
"""

from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pandas as pd

from benchmarks.harness import DATA, main, scratch
from tests.support.clips import encode, images_of, produce, write_video
from trimodal import Recipe
from trimodal.encoders.face.behaviour import Behaviour
from trimodal.media.face.networks import Networks
from trimodal.records import Source

CLIPS = sorted((DATA / "grid").glob("*.mpg"))[1::2]
RNG = np.random.default_rng(0)


def _resampled(images: list[np.ndarray], times: np.ndarray) -> list[np.ndarray]:
    """Blends of the frames on either side, with a sensor's noise."""
    places = np.minimum(25 * times, len(images) - 1.001)
    blends = (images[int(at)] * (1 - at % 1) + images[int(at) + 1] * (at % 1) for at in places)
    return [(blend + RNG.normal(0, 3, (*blend.shape[:2], 1))).clip(0, 255).astype(np.uint8) for blend in blends]


def _swaying(images: list[np.ndarray]) -> Iterator[np.ndarray]:
    phase, reach = RNG.uniform(0, 6), RNG.uniform(0.3, 1)
    for at, image in enumerate(images):
        move = cv2.getRotationMatrix2D((180, 144), 10 * reach * np.sin(at / 12 + phase), 1)
        move[:, 2] += 15 * reach * np.sin([at / 8 + phase, at / 4])
        yield cv2.warpAffine(image, move, (360, 288), borderMode=cv2.BORDER_REPLICATE)


def _copies(folder: Path) -> Iterator[tuple[str, Source]]:
    clips = [images_of(clip) for clip in CLIPS]
    for own, other in zip(clips, clips[1:] + clips[:1], strict=True):
        clocks = {f"{rate} frames a second": np.arange(3 * rate) / rate for rate in (12, 24, 30, 50, 60)}
        clocks["variable rate"] = RNG.choice([0.02, 0.033, 0.05, 0.1], 70, p=[0.2, 0.5, 0.2, 0.1]).cumsum()
        copies = {kind: (_resampled(own, times), times) for kind, times in clocks.items()}
        edited = {
            "head movement": list(_swaying(own)),
            "half the size": [cv2.resize(image, (180, 144), interpolation=cv2.INTER_AREA) for image in own],
            "three times the size": [cv2.resize(image, (1080, 864)) for image in own],
            "a cut and a loss": own[:21] + other[:7] + own[21:50] + [0 * own[0]] * 5 + own[50:],
            "two faces": list(map(np.hstack, zip(own, other, strict=True))),
        }
        copies |= {kind: (images, np.arange(len(images)) / 25) for kind, images in edited.items()}
        for kind, (images, times) in copies.items():
            video = write_video(folder / "copy.mkv", images, round(len(times) / times[-1]), times, codec="libx264")
            yield kind, Source("video", video)


def _recordings(folder: Path) -> Iterator[tuple[str, Source]]:
    yield from (("as recorded", Source("video", clip)) for clip in CLIPS)
    yield "as recorded", Source("video", DATA / "faces" / "two_faces.mp4")
    for start in (10, 15, 20, 25):
        yield "as recorded", Source("video", DATA / "faces" / "still_face.mp4", spans=((start, start + 5),))
    yield from _copies(folder)


def _measured(source: Source, rate: float | None) -> dict[str, float]:
    with patch.object(Networks, "mesh", autospec=True, side_effect=Networks.mesh) as network:
        track = produce(source, follow="left", rate=rate)
    features = encode(Behaviour(), track)
    found = dict(zip(features.names, features.summary, strict=True))
    seconds = track.success.mean() * np.ptp(track.times) * len(track) / (len(track) - 1)
    counts = {"runs": network.call_count, "tracked": track.success.sum()}
    return found | counts | {"blinks": round(found["blink_proxy_rate"] * seconds / 60)}


def agreement() -> None:
    """Each feature's correlation across clips of 3 to 5 s, within each kind of copy and over all."""
    rates, rows = (None, Recipe.load("fast").decoders["face"].rate), []
    with scratch() as folder:
        for kind, source in _recordings(folder):
            rows.append([_measured(source, rate) | {"kind": kind} for rate in rates])
    tables = [pd.DataFrame(side).set_index("kind") for side in zip(*rows, strict=True)]
    for kind in [*tables[0].index.unique(), slice(None)]:
        full, fewer = (table.loc[kind].reset_index(drop=True) for table in tables)
        totals = {name: (full.pop(name).sum(), fewer.pop(name).sum()) for name in ("runs", "tracked", "blinks")}
        varying = full.columns[(full.std() > 0) & (full.count() > 2)]
        r = full[varying].corrwith(fewer[varying]).fillna(0).sort_values()
        speeds = r.filter(regex="speed|velocity")
        print(
            f"{kind if isinstance(kind, str) else 'all'}: {len(full)} clips; "
            + "; ".join(f"{name} {before} and {after}" for name, (before, after) in totals.items())
            + f"; median r {r.median():.4f}; {(r >= 0.98).sum()} of {len(r)} reach 0.98; "
            f"lowest speed {speeds.min():.3f}; "
            f"speeds {(fewer[speeds.index].mean() / full[speeds.index].mean()).median():.3f} times the full rate's"
        )
    print(r[r < 0.98].round(3).to_string())


if __name__ == "__main__":
    main(agreement)
