"""Fusion: several modalities and a presence mask in, a prediction out."""

from trimodal.components import Registry
from trimodal.learning.learner import Learner

RULES = Registry[Learner](
    "fusion",
    {
        "bayesian": "trimodal.fusion.late:Bayesian",
        "soft_voting": "trimodal.fusion.late:SoftVoting",
        "voting": "trimodal.fusion.late:Voting",
        "weighted": "trimodal.fusion.late:Weighted",
    },
)
