"""The names of the symptoms: signs of broken output that a score can forgive."""

# A sound model does not show these, so they are a fault at any score and have no margin.
DEFECTS = ("broken_characters", "control_tokens", "stray_script", "runs_on")
SYMPTOMS = (
    "empty",
    "looping",
    "copied",
    "wrong_script",
    "cut_off",
    "wrong_language",
    "same_answer",
    *DEFECTS,
)
