"""`--baseline`: a model that is run first, and then stands in for the golden."""

from dataclasses import replace

from glotgate.errors import GlotgateError
from glotgate.golden import update
from glotgate.pipeline.answering import answer
from glotgate.pipeline.plan import Plan

# These describe the candidate, or its verdict. A server may answer to any name, so a baseline
# that was served could be the candidate itself.
_NOT_THE_BASELINES = ("revision", "adapter", "endpoint", "model_identity", "baseline")


def record_baseline(plan: Plan) -> list[str]:
    """Run it on the plan's cells, into the plan's golden folder, unload it, and return warnings."""
    name = plan.options.baseline
    assert name
    options = plan.options.model_copy(
        update=dict.fromkeys(_NOT_THE_BASELINES) | {"fail_fast": False}
    )
    try:
        answered = answer(replace(plan, options=options.for_model(name)), progress=True)
    except GlotgateError as error:
        raise GlotgateError(f"The baseline {name} could not be run. {error}") from error
    update.commit(plan.golden_folder, answered.records, answered.records.cells)
    return [f"In the baseline: {warning}" for warning in answered.asking_warnings]
