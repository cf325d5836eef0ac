"""Reading face."""

DAMAGES: dict[str, str] = {}
