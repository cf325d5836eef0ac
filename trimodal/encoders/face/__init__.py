"""Encoders of face."""

ENCODERS: dict[str, str] = {
    "behaviour": "trimodal.encoders.face.behaviour:Behaviour",
}
