"""Which of a trained model's declared changes an assistant's cells can show harm from."""

import pytest

from glotgate.models.declared import probes
from glotgate.models.declared.declaration import Declaration
from glotgate.verdict.decision import RunFacts, decide
from tests.assistants.test_structured import CALLS, calling
from tests.assistants.texts import PROMPTS, ROWS, SOUND

CHATS = {
    probes.ONE_QUESTION: f"user: {probes.QUESTION}",
    probes.WITH_TOOLS: f"tools: {probes.TOOL} user: {probes.QUESTION}",
}
APPROVED = Declaration(format="transformers", chats=CHATS, decoding={})
REWORDED = {"chats": CHATS | {probes.ONE_QUESTION: f"Q: {probes.QUESTION}"}}
OTHER_TOOLS = {"chats": CHATS | {probes.WITH_TOOLS: f"{probes.TOOL} {probes.QUESTION}"}}
NO_TOOLS = {"chats": CHATS | {probes.WITH_TOOLS: f"user: {probes.QUESTION}"}}


@pytest.mark.parametrize(
    ("keys", "changes", "verdict"),
    [
        (PROMPTS, REWORDED, "pass"),
        (PROMPTS, {"decoding": {"temperature": 2}}, "incomplete"),
        (PROMPTS, OTHER_TOOLS, "incomplete"),
        (CALLS, OTHER_TOOLS, "pass"),
        (CALLS, NO_TOOLS, "fail"),
    ],
    ids=["template", "decoding", "tools unused", "tools used", "tools dropped"],
)
def test_a_change_passes_only_where_a_cell_exercises_it(assistant, keys, changes, verdict):
    project, reply = assistant(keys, ROWS), SOUND if keys == PROMPTS else calling()
    old = project.run(reply)[0].declaring(APPROVED)
    new = project.run(reply, name="new")[0].declaring(APPROVED.model_copy(update=changes))
    assert decide(new, old, project.policy, RunFacts()).verdict == verdict
