"""A glance at a video, which tells whether it is worth decoding whole to compare its movement with another's."""

from functools import lru_cache

import cv2
import numpy as np

from trimodal.media.ffmpeg import open_container
from trimodal.media.sources import open_source
from trimodal.records import Source

_PLACES = (0.0, 0.2, 0.4, 0.6, 0.8)
_CELLS = 16


def grey_cells(image: np.ndarray, side: int) -> np.ndarray:
    """The brightness of side x side cells of an RGB picture, in standard deviations from their mean."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    cells = (_averaging(grey.shape[0], side) @ grey @ _averaging(grey.shape[1], side).T).ravel()
    return (cells - cells.mean()) / max(cells.std(), 1)


@lru_cache(maxsize=8)
def _averaging(pixels: int, cells: int) -> np.ndarray:
    """Cells x pixels: each pixel's share of each cell. OpenCV's area resizing takes twice as long."""
    edges = np.linspace(0, pixels, cells + 1)
    return np.diff((edges[:, None] - np.arange(pixels)).clip(0, 1), axis=0).astype(np.float32) * (cells / pixels)


def glance(source: Source) -> dict[str, np.ndarray]:
    """`stills`, the grey cells of a few key frames from all over the source, and its `extent` in seconds."""
    import av

    cv2.setNumThreads(0)
    found = {}
    with open_source(source) as file, open_container(file, "it is not a video") as container:
        length = (container.duration or 0) / av.time_base
        begin, end = np.minimum((source.spans[0][0], source.spans[-1][1]) if source.spans else (0, length), length)
        for stream in container.streams.video[:1]:
            for seconds in sorted({begin + place * (end - begin) for place in _PLACES}):
                if seconds:
                    container.seek((container.start_time or 0) + int(seconds * av.time_base))
                if (picture := next(container.decode(stream), None)) is not None:
                    small = picture.to_ndarray(width=8 * _CELLS, height=8 * _CELLS, format="rgb24")
                    found[picture.pts] = grey_cells(np.rot90(small, round(picture.rotation / 90)), _CELLS)
    return {
        "stills": np.array(list(found.values()), np.float16).reshape(-1, _CELLS**2),
        "extent": np.array([begin, end]),
    }
