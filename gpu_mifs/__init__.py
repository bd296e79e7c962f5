"""Find the features that carry information about a class."""

__version__ = "0.1.0"
