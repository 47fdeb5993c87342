"""A hook for the conftest.py of tests that import many large libraries."""

import gc


def pytest_runtest_setup():
    """Each full collection would search millions of imported objects, and find no garbage there."""
    gc.collect()
    gc.freeze()
