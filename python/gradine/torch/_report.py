"""What `accelerate` did to a model, and what became of the model's calls since."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    """Modules go by the names of ``named_modules()``. Printing sums it all up."""

    swapped: dict[str, str] = field(default_factory=dict)
    """The layers whose work our kernels take, and the class of each."""
    left: dict[str, str] = field(default_factory=dict)
    """The other layers, each with its class and the reason."""
    channels_last: list[str] = field(default_factory=list)
    """The models that compute channels-last on the CPU."""
    taken: Counter[str] = field(default_factory=Counter)
    """How many calls of each function have run on our kernels. It grows as the model runs."""
    passed: Counter[str] = field(default_factory=Counter)
    """How many calls were passed to PyTorch, by function and reason. It grows likewise."""

    def __str__(self) -> str:
        layers = Counter(self.swapped.values()), Counter(self.left.values())
        sections = zip(
            ("swapped", "left", "taken", "passed"), (*layers, self.taken, self.passed), strict=True
        )
        lines = [
            f"{verb:7} {count:4} {kind}"
            for verb, counts in sections
            for kind, count in counts.most_common()
        ]
        lines += [f"{name or 'the model'} computes channels-last" for name in self.channels_last]
        return "\n".join(lines)
