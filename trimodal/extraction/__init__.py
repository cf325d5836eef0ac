"""From a corpus to blocks of features, through the cache and the pool."""
