"""Jobs merged into a tree of their tokens, so that what several share is computed once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from glotgate.models.local.jobs import Rating, Tokens
from glotgate.models.local.prefixes import shared_length


@dataclass(eq=False)
class Rate:
    context: Tokens
    ending: Tokens
    ratings: list[Rating] = field(default_factory=list)

    def __post_init__(self) -> None:
        # The last token is only predicted.
        self.path = self.context + self.ending[:-1]


@dataclass(eq=False)
class Write:
    path: Tokens
    budget: int
    # Takes the place of the logits in the last pass, and all the tokens so far.
    choose: Callable[[int, Tokens], int]
    is_finished: Callable[[Sequence[int]], bool]
    written: list[int] = field(default_factory=list)
    ended: bool = False


Job = Rate | Write


@dataclass(eq=False)
class Node:
    """A run of tokens that follows its parent's."""

    start: int
    tokens: Tokens
    parent: "Node | None"
    # The jobs whose paths hold it.
    jobs: Sequence[Job]
    # In a leaf that grows token by token.
    writer: Write | None = None
    # In the order in which they start, as are `order`s. The last takes over this one's sequence.
    children: list["Node"] = field(default_factory=list)
    order: int = 0

    # Its progress.
    sequence: int = 0
    fed: int = 0
    children_left: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @property
    def room(self) -> int:
        return self.writer.budget if self.writer else len(self.tokens)


def grow(jobs: Sequence[Job]) -> list[Node]:
    """The nodes depth first. The root has no tokens if the jobs share none."""
    nodes: list[Node] = []
    stack = [_node(jobs, 0, None)]
    while stack:
        node = stack.pop()
        node.order = len(nodes)
        nodes.append(node)
        branches: defaultdict[int, list[Job]] = defaultdict(list)
        for job in () if node.writer else node.jobs:
            if len(job.path) > node.end:
                branches[job.path[node.end]].append(job)
            elif isinstance(job, Write):
                node.children.append(Node(node.end, (), node, [job], job))
        # With the largest last, few sequences are ever held for children that wait.
        node.children += [
            _node(each, node.end, node) for each in sorted(branches.values(), key=len)
        ]
        node.children_left = len(node.children)
        stack += reversed(node.children)
    return nodes


def _node(jobs: Sequence[Job], start: int, parent: Node | None) -> Node:
    first, last = (pick(map(attrgetter("path"), jobs)) for pick in (min, max))
    return Node(start, first[start : shared_length(first, last)], parent, jobs)
