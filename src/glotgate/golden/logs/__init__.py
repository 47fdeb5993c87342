"""Reading the logs of lm-eval and Inspect into records."""
