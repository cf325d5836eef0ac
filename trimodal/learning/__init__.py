"""The types that heads, fusion rules and the protocol share."""
