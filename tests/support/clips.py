"""Making test videos out of real ones, and running encoders on them."""

from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np

from trimodal.media.base import Request
from trimodal.media.face.decoder import FaceDecoder
from trimodal.media.face.track import Frame, Track
from trimodal.media.face.tracking import track_frames
from trimodal.media.face.video import read_frames
from trimodal.records import Source


def images_of(path, count=None):
    return [frame.image for frame in islice(read_frames(Source("video", path)), count)]


def write_video(path, images, rate=25, times=None, codec="rawvideo", rotation=0, **options):
    """Lossless, unless a codec is named."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.codec_context.pix_fmt = "bgr24" if codec == "rawvideo" else "yuv420p"
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            if not index:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(1000 * times[index]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def track_images(images, follow="auto", rate=25):
    frames = (Frame(index + 1, index / rate, image) for index, image in enumerate(images))
    return Track.join(list(track_frames(frames, "built_in", follow)))


def produce(source, *needs, follow="auto", rate=None, **request):
    return Track.join(list(FaceDecoder(follow=follow, rate=rate).stream(source, Request(frozenset(needs), **request))))


def encode(encoder, track, size=32):
    sink = encoder.open()
    for chunk in track.pieces(size):
        sink.push(chunk)
    return sink.finish()


def named(features):
    return dict(zip(features.names, features.pooled(), strict=True))


def painted(images, meshes, bpm, rate):
    """A pulse of 0.5% on the whole face, dithered."""
    rng = np.random.default_rng(0)
    for index, (image, mesh) in enumerate(zip(images, meshes, strict=True)):
        skin = cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), cv2.convexHull(mesh[:, :2].astype(np.int32)), 1)
        change = 0.005 * np.sin(2 * np.pi * bpm / 60 * index / rate) * np.array([0.33, 0.77, 0.53])
        gain = 1 + skin[..., None] * change.astype(np.float32)
        yield (image * gain + rng.random(image.shape, np.float32)).clip(0, 255).astype(np.uint8)


def plain_track(times, **measured):
    ones = np.ones(len(times))
    return Track(ones.cumsum().astype(int), times, ones.astype(bool), ones, ones, **measured)
