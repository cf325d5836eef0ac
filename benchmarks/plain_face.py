"""The plain scripts that the face encoders are timed against. All take 30 frames a second for granted."""

import numpy as np
import pandas as pd

# Those of `lmhi`, written out so that this side does not pay for importing trimodal.
ANCHORS, DRAWN = [0, 8, 16, 36, 39, 42, 45], [*range(17, 27), 30, *range(36, 68)]
ANCHOR_PLACES = np.array([[0.08, 0.5, 0.92, 0.26, 0.4, 0.6, 0.74], [0.34, 0.97, 0.34, *[0.32] * 4]]).T * [248, 252]


def behaviour(path):
    """Level, variability, speed and activity for each window and overall; no smiles, blinks or glances."""
    table = pd.read_csv(path).query("success == 1")
    graded, switches = table.filter(regex="_r$|pose_|gaze_angle"), table.filter(regex="_c$")

    def measures(rows):
        signals = graded.loc[rows]
        parts = {"level": signals.mean(), "variability": signals.std(ddof=0), "speed": signals.diff(6).abs().mean() * 5}
        parts["active"] = switches.loc[rows].mean()
        return {
            f"{name[:4]}_{kind}": value for kind, part in parts.items() for name, value in part.items() if "AU" in name
        }

    *_, overall = [
        *(measures(rows) for rows in table.groupby(table["timestamp"] // 5).groups.values()),
        measures(table.index),
    ]
    return overall


def lmhi(path):
    from skimage.feature import hog

    table = pd.read_csv(path).query("success == 1")
    frames = np.dstack([table.loc[:, "x_0":"x_67"], table.loc[:, "y_0":"y_67"], np.ones((len(table), 68))])
    image = np.zeros((252, 248), np.uint8)
    for count, points in enumerate(frames, start=1):
        fit = np.linalg.lstsq(points[ANCHORS], ANCHOR_PLACES)[0]
        x, y = (points[DRAWN] @ fit).round().astype(int).T
        image[y, x] = round(255 * count / len(frames))
    return hog(image, 9, (32, 32), (2, 2))


def lbptop(crops):
    import cv2

    ring = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    uniform = [
        code for code in range(256) if sum(code >> bit & 1 != code >> (bit + 1) % 8 & 1 for bit in range(8)) <= 2
    ]
    bins = np.array([uniform.index(code) if code in uniform else 58 for code in range(256)])
    greys = (cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) for crop in crops[::3])
    volume = np.stack([cv2.resize(cv2.resize(grey, (112, 112)), (56, 56)) for grey in greys])
    histograms = []
    for axes in ((1, 2), (0, 2), (0, 1)):
        codes = sum((np.roll(volume, (-a, -b), axes) >= volume) << bit for bit, (a, b) in enumerate(ring))
        for band in np.split(bins[codes[1:-1, 1:-1, 1:-1]], 3, axis=1):
            histograms += [np.histogram(block, range(60))[0] / block.size for block in np.split(band, 3, axis=2)]
    return np.concatenate(histograms)


def pulse(crops):
    """POS as its paper lists it, on one region."""
    from scipy.signal import periodogram

    colours = np.array([crop[8:136, 48:176].mean(axis=(0, 1)) for crop in crops])
    wave = np.zeros(len(colours))
    for start in range(len(colours) - 47):
        stretch = colours[start : start + 48]
        first, second = np.array([[0, 1, -1], [-2, 1, 1]]) @ (stretch / stretch.mean(axis=0)).T
        part = first + first.std() / second.std() * second
        wave[start : start + 48] += part - part.mean()
    hertz, power = periodogram(wave.reshape(-1, 300), 30, nfft=2**15)
    inside = (hertz > 0.7) & (hertz < 3.3)
    return 60 * np.median(hertz[inside][power[:, inside].argmax(axis=1)])
