"""The cache of features, tracks and transcripts, and the look-up of pretrained models."""
