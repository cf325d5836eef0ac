"""The usual loop with PyAV and `mediapipe`: `python plain_mediapipe.py MODEL OUT EVERY VIDEO...`."""

import sys
from itertools import islice
from pathlib import Path

import av
import numpy as np


def landmarks_and_blendshapes(video: Path, model: Path, every: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Of one frame in `every`, in pixels; NaN on frames without a face."""
    import mediapipe as mp

    vision = mp.tasks.vision
    options = vision.FaceLandmarkerOptions(
        mp.tasks.BaseOptions(model_asset_path=str(model)), vision.RunningMode.VIDEO, output_face_blendshapes=True
    )
    meshes, blendshapes = [], []
    with vision.FaceLandmarker.create_from_options(options) as landmarker, av.open(str(video)) as container:
        for frame in islice(container.decode(video=0), 0, None, every):
            image = mp.Image(mp.ImageFormat.SRGB, np.ascontiguousarray(frame.to_ndarray(format="rgb24")))
            result = landmarker.detect_for_video(image, round(1000 * frame.time))
            if result.face_landmarks:
                points = np.array([(point.x, point.y) for point in result.face_landmarks[0]])
                meshes.append(points * (frame.width, frame.height))
                blendshapes.append([shape.score for shape in result.face_blendshapes[0]])
            else:
                meshes.append(np.full((478, 2), np.nan))
                blendshapes.append([np.nan] * 52)
    return np.array(meshes), np.array(blendshapes)


if __name__ == "__main__":
    model, out, every, *videos = sys.argv[1:]
    for video in map(Path, videos):
        np.savez(Path(out, video.stem), *landmarks_and_blendshapes(video, Path(model), int(every)))
