"""Times Gradine beside its peers, and rewrites the figures of docs/performance.md.

bench/run starts this in the peers' environment. Each section's races are kept in the build
folder, so a run of some sections reports the others as they last were.
"""

import argparse
import json
import platform
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import attention
import chart
import convolution
import memory
import networks
import products
import regions
import report
import sampling
import summary
import torch
import torchvision
import training
from race import Race

PAGE = Path(__file__).parents[1] / "docs/performance.md"
BEGIN, END = "<!-- `make bench` writes from here -->\n", "<!-- to here -->\n"

SECTIONS: dict[str, Callable[[Path], Iterable[Race]]] = {
    "listed": convolution.listed,
    "unlisted": convolution.unlisted,
    "bf16": convolution.bf16,
    "capped": convolution.capped,
    "threads": convolution.threads,
    "batch": convolution.batch,
    "torch": convolution.through_torch,
    "products": products.races,
    "pooling": lambda _: memory.pooling(),
    "batch_norm": lambda _: memory.batch_norm(),
    "permute": lambda _: memory.permute(),
    "regions": lambda build: regions.races(convolution.setting(build)["peak_flops"]),
    "attention": lambda build: attention.races(convolution.setting(build)["peak_flops"]),
    "grid_sample": lambda _: sampling.grid_sample(),
    "ms_deform_attn": lambda _: sampling.ms_deform_attn(),
    "detector": lambda _: training.detector(),
    "networks": networks.races,
    "small_cnn": training.small_cnn,
}


def describe_machine(build: Path) -> dict[str, Any]:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    layers = convolution.bench_conv(build, "--list", "listed", "unlisted")
    setting = convolution.setting(build)
    return {key: setting[key] for key in ("onednn", "isa", "threads", "peak_flops")} | {
        "cpu": name[1] if name else platform.machine(),
        "copy_bandwidth": memory.copy_bandwidth(),
        "torch": torch.__version__,
        "torchvision": torchvision.__version__,
        "layers": {layer["name"]: f"`{layer['layer']}`" for layer in layers},
    }


def run_section(name: str, build: Path, file: Path) -> None:
    start = time.perf_counter()
    torch.manual_seed(0)
    races = []
    for race in SECTIONS[name](build):
        races.append(asdict(race))
        copy = f"{race.share:5.0%} of a copy" if race.copy else ""
        print(f"  {summary.label(race):58}{1e3 * race.ours:9.2f} ms{race.ratio:7.2f} {copy}")
    file.write_text(json.dumps(races, indent=1))
    print(f"{name}: {len(races)} races in {time.perf_counter() - start:.0f} s", flush=True)


def write_page(files: dict[str, Path], machine: dict[str, Any], page: Path) -> None:
    results = {
        name: [Race(**race) for race in json.loads(file.read_text())]
        for name, file in files.items()
    }
    print(f"\n{report.means(results)}\n")

    before, begin, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise SystemExit(f"{page} lacks the lines {BEGIN!r} and {END!r}")
    picture = page.with_suffix(".svg")
    figures = report.page(results, machine, picture.name)
    chart.draw(results, picture)
    chart.draw_headline(results, page.with_name("headline.svg"))
    page.write_text(f"{before}{BEGIN}\n{figures}\n{END}{after}")
    print(f"Wrote {page} and its charts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--page", type=Path, default=PAGE, help="the page to rewrite")
    parser.add_argument("--report", action="store_true", help="only report what is kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; expected {', '.join(SECTIONS)}")

    kept = arguments.build / "bench/results"
    kept.mkdir(parents=True, exist_ok=True)
    files = {name: kept / f"{name}.json" for name in SECTIONS}
    machine = kept / "machine.json"
    if not arguments.report:
        torch.set_num_threads(convolution.setting(arguments.build)["threads"])
        machine.write_text(json.dumps(describe_machine(arguments.build), indent=1))
        for name in arguments.sections or SECTIONS:
            run_section(name, arguments.build, files[name])

    if missing := [name for name, file in files.items() if not file.exists()]:
        print(f"The page is left as it is, since these have not run: {', '.join(missing)}")
    else:
        write_page(files, json.loads(machine.read_text()), arguments.page)


if __name__ == "__main__":
    main()
