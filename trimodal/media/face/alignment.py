"""Taking the head's position, size and roll out of a face, by the usual 68 points."""

import numpy as np

CROP_SIDE = 224

# Where points of an upright average face lie, in a unit square that holds it from mid-forehead to chin.
REFERENCE = {
    0: (0.08, 0.34),
    8: (0.5, 0.97),
    16: (0.92, 0.34),
    31: (0.44, 0.55),
    33: (0.5, 0.58),
    35: (0.56, 0.55),
    36: (0.26, 0.32),
    39: (0.4, 0.32),
    42: (0.6, 0.32),
    45: (0.74, 0.32),
}
_STEADY = [31, 33, 35, 36, 39, 42, 45]
_STEADY_PLACES = np.array([complex(*REFERENCE[point]) for point in _STEADY])


def aligned_crop(image: np.ndarray | None, landmarks: np.ndarray | None, side: int = CROP_SIDE) -> np.ndarray:
    """The face, upright and of one size, by the eye corners and the base of the nose. Black if there is none."""
    import cv2

    if image is None or landmarks is None or np.isnan(landmarks[0, 0]):
        return np.zeros((side, side, 3), np.uint8)
    points = landmarks[_STEADY].astype(float) @ [1, 1j]
    spread = _STEADY_PLACES - _STEADY_PLACES.mean()
    across = np.vdot(spread, points) / np.vdot(spread, spread)  # the square's top edge, as a vector in the frame
    corner = points.mean() - across * _STEADY_PLACES.mean()
    fine = side * max(1, round(abs(across) / side))  # a large face is averaged down, where sampling would alias
    step = across / fine
    corner += step * (0.5 + 0.5j)
    to_frame = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, to_frame, (fine, fine), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return crop if fine == side else cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
