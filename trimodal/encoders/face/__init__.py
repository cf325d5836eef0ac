"""Encoders of face."""

ENCODERS: dict[str, str] = {
    "appearance": "trimodal.encoders.face.appearance:Appearance",
    "behaviour": "trimodal.encoders.face.behaviour:Behaviour",
    "lbptop": "trimodal.encoders.face.lbptop:LbpTop",
    "lmhi": "trimodal.encoders.face.lmhi:Lmhi",
    "pulse": "trimodal.encoders.face.pulse:Pulse",
}
