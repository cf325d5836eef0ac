"""One thin reader for each layout, all giving the same `Corpus`."""
