"""Encoders of text."""

ENCODERS: dict[str, str] = {
    "bert": "trimodal.encoders.text.bert:Bert",
    "lexical": "trimodal.encoders.text.lexical:Lexical",
    "tfidf": "trimodal.encoders.text.tfidf:Tfidf",
}
