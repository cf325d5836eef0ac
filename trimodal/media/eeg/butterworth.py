"""Butterworth filters by their frequency response. Importing `scipy.signal` takes as long as encoding 20 recordings."""

from functools import lru_cache

import numpy as np

_RINGING_SECONDS = 5


@lru_cache(maxsize=32)  # the epochs of a recording all need the same
def response(size: int, rate: float, order: int, edges: float | tuple[float, float], stop: bool = False) -> np.ndarray:
    """The complex gain at each frequency of a real transform of `size` samples.

    One edge gives a low-pass filter, and two a band-pass filter. `stop` turns that into a band-stop filter.
    """
    s, warped = 1j * np.tan(np.pi * np.fft.rfftfreq(size)), np.tan(np.pi * np.array(edges) / rate)
    numerator, denominator = (s**2 + warped.prod(), s * np.ptp(warped)) if warped.ndim else (s, warped)
    if stop:
        numerator, denominator = denominator, numerator
    poles = np.exp(1j * np.pi * np.arange(order + 1, 3 * order, 2) / (2 * order))
    return np.prod(denominator / (numerator - poles[:, None] * denominator), axis=0)


def forward_and_backward(
    samples: np.ndarray, rate: float, order: int, edges: float | tuple[float, float]
) -> np.ndarray:
    """What SciPy's `sosfiltfilt` gives with a mirrored second at each end, for edges of at least 1 Hz."""
    from scipy import fft

    if not (length := samples.shape[-1]):
        return samples
    mirrored = min(round(rate), length - 1)
    signal = np.pad(samples, [(0, 0)] * (samples.ndim - 1) + [(mirrored, mirrored)], "reflect")
    size = fft.next_fast_len(signal.shape[-1] + round(_RINGING_SECONDS * rate), real=True)
    gain = response(size, rate, order, edges)
    for _ in range(2):
        level = signal[..., :1]  # each pass starts as if the signal had always been at its first value
        passed = fft.irfft(fft.rfft(signal - level, size) * gain, size)[..., : signal.shape[-1]]
        signal = (passed + gain[0].real * level)[..., ::-1]
    return signal[..., mirrored : mirrored + length]
