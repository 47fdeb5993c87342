"""What `explain` found, as plain data. It is written as explain.json."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class BlamedTensor:
    # As the candidate's format names it.
    name: str
    # Its part of the divergence that the weights cause, by the gradient. Shares add up to 1, and
    # one is negative where its change offsets others.
    share: float
    by_language: dict[str, float]
    # The part of that divergence which went when the approved tensor was really put back.
    swapped: float | None
    swapped_by_language: dict[str, float]
    # How the candidate stores it.
    type: str
    # Whether the quantiser gave it another type than was asked.
    retyped: bool
    # The length of its change, over the approved tensor's.
    change: float


@dataclass(frozen=True)
class LanguageLoss:
    language: str
    source: str
    sentences: int
    tokens: int
    # From the approved model to the candidate's weights, in nats a token.
    kl: float
    # What the tensors' estimates add up to. Near `kl`, they can be trusted.
    estimated_kl: float
    # The rise in bits of the candidate as it really runs, in percent.
    bits_change: float | None = None
    # The part of the candidate's real change in likelihoods that its weights do not reproduce.
    unexplained: float | None = None


@dataclass(frozen=True)
class Recipe:
    tool: str
    text: str
    # The new type of each tensor that is given more bits.
    raised: dict[str, str]
    size_bytes: int
    added_bytes: int
    # The part of the divergence that it should remove.
    expected_gain: float
    # What to do with it, a line each.
    steps: list[str]


@dataclass(frozen=True)
class Explanation:
    model: str
    baseline: str
    # The most blamed first. Tensors that did not change are left out.
    tensors: list[BlamedTensor]
    unchanged_tensors: int
    languages: list[LanguageLoss]
    # Over all the languages.
    unexplained: float | None = None
    notes: list[str] = field(default_factory=list)
    recipe: Recipe | None = None
    format: int = 1
