"""Encoders of text."""

ENCODERS: dict[str, str] = {
    "lexical": "trimodal.encoders.text.lexical:Lexical",
    "tfidf": "trimodal.encoders.text.tfidf:Tfidf",
}
