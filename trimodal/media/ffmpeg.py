"""What the audio and video decoders share of FFmpeg."""

from typing import IO, Any

from trimodal.errors import UnusableError

_ESTIMATED_DURATION = ("mp3", "aac", "ac3", "eac3", "amr", "wav", "mpeg", "mpegts", "mpegvideo")
_SLACK_SECONDS = 0.5


def open_container(stream: IO[bytes], refusal: str) -> Any:
    """A PyAV container of the whole stream. `refusal` is the reason to give if FFmpeg does not know the content."""
    import av

    stream.seek(0)
    if not stream.read(1):
        raise UnusableError("it is empty")
    stream.seek(0)
    # Before 19, which needs Python 3.12, PyAV raises on a tag that is not UTF-8 unless told not to.
    tags: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        # With no protocol allowed, a playlist cannot make FFmpeg open other files or addresses.
        return av.open(stream, "r", options={"protocol_whitelist": "none"}, **tags)
    except (av.FFmpegError, OSError):
        raise UnusableError(refusal) from None


def states_duration(container: Any) -> bool:
    """Whether the duration comes from the file's header, and is not FFmpeg's estimate."""
    return container.format.name not in _ESTIMATED_DURATION


def ends_early(reached: float, stated: float) -> bool:
    return reached < 0.98 * stated - _SLACK_SECONDS
