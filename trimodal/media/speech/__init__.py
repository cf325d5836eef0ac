"""Reading speech."""

DAMAGES: dict[str, str] = {}
