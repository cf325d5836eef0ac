import pytest

from trimodal.encoders import ENCODERS
from trimodal.media.base import Request
from trimodal.media.text.producer import TextProducer
from trimodal.records import Source


@pytest.fixture(scope="session")
def encode():
    """Encodes texts or sources together, as a worker does."""

    def run(kind, texts, language=None, **settings):
        encoder = ENCODERS.build(kind, settings).for_language(language)
        sinks = [encoder.open() for _ in texts]
        for sink, text in zip(sinks, texts, strict=True):
            source = text if isinstance(text, Source) else Source("text", inline=text)
            for turn in TextProducer().stream(source, Request(language=language)):
                sink.push(turn)
        return encoder.finish_all(sinks)

    return run
