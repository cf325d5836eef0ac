"""Files that ship with the package."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """The `recipes` or `splits` folder: inside a wheel, or beside the package in a checkout."""
    package = Path(__file__).parent
    packed = package / "_data" / folder
    return packed if packed.is_dir() else package.parent / folder
