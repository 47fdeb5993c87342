"""The fastest path: many prompts packed into one sequence, with nothing computed twice."""
