"""Fusion: several modalities and a presence mask in, a prediction out."""

from trimodal.components import Registry
from trimodal.fusion.base import Rule

RULES = Registry[Rule](
    "fusion",
    {
        "bayesian": "trimodal.fusion.late:Bayesian",
        "soft_voting": "trimodal.fusion.late:SoftVoting",
        "voting": "trimodal.fusion.late:Voting",
        "weighted": "trimodal.fusion.late:Weighted",
    },
)
