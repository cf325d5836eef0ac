"""What the audio and video decoders share of FFmpeg."""

from typing import IO, Any

from trimodal.errors import UnusableError


def open_container(stream: IO[bytes], refusal: str) -> Any:
    """A PyAV container of the whole stream. `refusal` is the reason to give if FFmpeg does not know the content."""
    import av

    stream.seek(0)
    # Before 19, which needs Python 3.12, PyAV raises on a tag that is not UTF-8 unless told not to.
    tags: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        # With no protocol allowed, a playlist cannot make FFmpeg open other files or addresses.
        return av.open(stream, "r", options={"protocol_whitelist": "none"}, **tags)
    except (av.FFmpegError, OSError):
        raise UnusableError(refusal) from None
