"""Where the tests find the project's own files."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
