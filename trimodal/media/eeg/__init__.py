"""Reading eeg."""

DAMAGES: dict[str, str] = {}
