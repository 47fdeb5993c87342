"""What was done to the model since the golden, which sets how far its likelihood may move."""

from collections.abc import Mapping
from dataclasses import dataclass

from glotgate.golden.model import ModelSummary
from glotgate.verdict.outcomes import ChangeKind, ChangeSource
from glotgate.verdict.policy import Policy

_FORMS = {"quantization": "quantisation", "backend": "back end", "dtype": "dtype"}


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    source: ChangeSource
    # A clause that follows "because".
    reason: str
    # Set where the policy says what the models belie.
    dispute: str | None = None
    # Inferred to be the golden's own model.
    untouched: bool = False

    @property
    def needs_likelihood(self) -> bool:
        """Scores are too coarse to approve a conversion."""
        return self.kind == "conversion" and not self.untouched


def change_between(old: ModelSummary, new: ModelSummary, policy: Policy) -> Change:
    if policy.flagged_change:
        return Change(policy.flagged_change, "flag", "this run was told so")
    kind, reason = _inferred(old.identity, new.identity)
    untouched = old.identity == new.identity
    if policy.change is None:
        return Change(kind, "inferred", reason, untouched=untouched)
    dispute = None
    if policy.change == "training" and kind == "conversion" and not untouched:
        dispute = (
            f'The policy says change = "training", but {reason}, which makes this a conversion. '
            "Remove that key, or settle it with --change conversion or --change training."
        )
    return Change(policy.change, "policy", "the policy says so", dispute)


def has_same_weights(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    return "weights" in old and all(old.get(key) == new.get(key) for key in ("weights", "adapter"))


def _inferred(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[ChangeKind, str]:
    for key, name in _FORMS.items():
        if (was := old.get(key, "none")) != (now := new.get(key, "none")):
            return "conversion", f"its {name} went from {was} to {now}"
    # An identity names the method alone. Its number of bits shows only in the config.
    if "quantization" in new and old.get("config") != new.get("config"):
        return "conversion", f"it is {new['quantization']} with other settings"
    if "weights" not in old or "weights" not in new:
        return "training", "the server does not say which weights it holds"
    if old["weights"] != new["weights"]:
        if (rounding := new.get("rounding")) and rounding != old.get("rounding"):
            return "conversion", f"its weights look rounded to {rounding}"
        return (
            "training",
            "its weights differ, and run in the same dtype, quantisation and back end",
        )
    if old.get("adapter") != new.get("adapter"):
        return "training", "its adapter differs"
    if old == new:
        return "conversion", "it is the golden's own model"
    return "conversion", "it has the golden's weights"
