"""The package version, kept apart so that any layer may read it."""

__version__ = "0.2.0"
