"""Whether an output has drifted out of its cell's language, and into which."""

from glotgate.metrics.drift.guard import OTHER, LanguageGuard, likeliest_language

__all__ = ["OTHER", "LanguageGuard", "likeliest_language"]
