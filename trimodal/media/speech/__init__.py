"""Reading speech."""
