"""Reading faces from video and from trackers' tables."""
