"""Encoders of text."""

ENCODERS: dict[str, str] = {
    "tfidf": "trimodal.encoders.text.tfidf:Tfidf",
}
