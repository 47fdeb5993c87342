"""The names of the symptoms: signs of broken output that a score can forgive."""

# A sound model does not show these, so they are a fault at any score and have no margin.
DEFECTS = ("broken_characters", "control_tokens", "stray_script", "runs_on")
# A reply that has none of these is sound.
FAULTS = ("empty", "looping", "copied", "wrong_script", "wrong_language", *DEFECTS)
REFUSED, STOCK_REPLY = "refused", "stock_reply"
# These show only beside the golden's reply. The golden shows one where the two have changed places.
LOST_REFUSAL, MUCH_SHORTER, JUDGED_WORSE = RELATIVE = (
    "lost_refusal",
    "much_shorter",
    "judged_worse",
)
# Each from the worst fault to the mildest.
NOT_JSON, OFF_SCHEMA, CODE_FENCE = OF_JSON = "not_json", "off_schema", "code_fence"
MISSED_CALL, INVALID_CALL, WRONG_TOOL, WRONG_ARGUMENTS = OF_CALLS = (
    "missed_call",
    "invalid_call",
    "wrong_tool",
    "wrong_arguments",
)
NEEDLESS_CALL = "needless_call"
# A user's rule is a symptom too, by its name after this.
RULE = "rule:"
SYMPTOMS = (
    *FAULTS,
    *("cut_off", "same_answer", REFUSED, STOCK_REPLY, *RELATIVE),
    *(*OF_JSON, *OF_CALLS, NEEDLESS_CALL),
)


def is_symptom(name: str) -> bool:
    return name in SYMPTOMS or name.startswith(RULE)


def worse_than(symptom: str) -> tuple[str, ...]:
    """The faults from which this one is a step towards a right answer."""
    ladder = next((each for each in (OF_JSON, OF_CALLS) if symptom in each), (symptom,))
    return ladder[: ladder.index(symptom)]
