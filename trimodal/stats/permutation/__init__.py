"""The tests that need the features: what a modality adds, and the system on shuffled labels."""
