"""Heads: the features of one modality in, a prediction out."""

from trimodal.components import Registry
from trimodal.learning.learner import Learner

HEADS = Registry[Learner]("heads", {"ridge": "trimodal.heads.ridge:Ridge"})
