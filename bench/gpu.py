"""The races of regions.py and memory.py on a GPU, as a Markdown table. The GPU bundle runs it.

Times are those of one call from Python and the wait for its end, on both sides.
"""

import itertools

import memory
import regions
import torch
from race import take_turns


def peak_flops() -> float:
    """Of a large product in f32."""
    side = 4096
    a = torch.randn(side, side)
    return 2 * side**3 / take_turns([lambda: a @ a], regions.BUDGET)[0]


def main() -> None:
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Group | Case | Pass | Peer, ms | Ours, ms | Speed-up | Share of a copy's speed |")
    print("|---|---|---|--:|--:|--:|--:|")
    for race in itertools.chain(
        regions.races(peak_flops()), memory.pooling(), memory.permute(), memory.batch_norm()
    ):
        share = f"{race.share:.0%}" if race.copy else "-"
        print(
            f"| {race.group} | {race.name} | {race.part} | {1e3 * race.peer:.3f} "
            f"| {1e3 * race.ours:.3f} | {race.ratio:.2f} | {share} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
