"""The types that heads, fusion rules and cross-validation share."""
