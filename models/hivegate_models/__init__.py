"""What a model is: the bundle format, input encodings, runtimes and the shipped bundles."""

from pathlib import Path

SHIPPED = Path(__file__).with_name("shipped")
"""It is here for the processes that must stay small: the modules below load NumPy."""
