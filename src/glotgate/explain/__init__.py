"""Finds the tensors behind a loss, and writes a recipe that keeps them in higher precision."""
