"""Reading text."""

DAMAGES: dict[str, str] = {}
