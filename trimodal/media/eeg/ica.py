"""Finding one independent component, by FastICA with deflation (Hyvärinen 1999).

A whole decomposition, such as MNE's, often fails to converge on EEG, and then its result depends on rounding.
"""

import numpy as np

_MOST_COMPONENTS = 15
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-14


def component_following(
    course: np.ndarray, samples: np.ndarray, least_correlation: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The weights and the pattern of the component of channels x samples that follows a time course, if one does."""
    variances, axes = np.linalg.eigh(np.cov(samples))
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[-_MOST_COMPONENTS:]
    whitening = (axes[:, kept] / np.sqrt(variances[kept])).T
    centred, course = samples - samples.mean(axis=1, keepdims=True), course - course.mean()
    while len(whitening):
        white = whitening @ centred
        correlations = white @ course / np.linalg.norm(white, axis=1) / np.linalg.norm(course)
        if not np.linalg.norm(correlations) >= least_correlation:  # no direction that is left can reach it
            break
        direction = _nearest_component(white, correlations)
        if abs(direction @ correlations) >= least_correlation:
            return direction @ whitening, centred @ (direction @ white) / (len(course) - 1)
        whitening = np.linalg.svd(direction[None])[2][1:] @ whitening  # search on, without that component
    return None


def _nearest_component(white: np.ndarray, start: np.ndarray) -> np.ndarray:
    direction = start / np.linalg.norm(start)
    for _ in range(_MOST_ITERATIONS):
        squashed, before = np.tanh(direction @ white), direction
        direction = np.mean(1 - squashed**2) * direction - white @ squashed / len(squashed)
        direction /= np.linalg.norm(direction)
        if 1 - abs(direction @ before) < _TOLERANCE:
            break
    return direction
