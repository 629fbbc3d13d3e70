"""Plot accuracy against speed: `python benchmarks/plot.py RESULTS.json... -o FILE.png`, from compare.py --json."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", nargs="+", type=Path)
parser.add_argument("-o", "--output", type=Path, required=True)
args = parser.parse_args()

figure = Figure((6.4, 3.4), layout="constrained")
axes = figure.subplots()
for path in args.results:
    for name, sets in json.loads(path.read_text()).items():
        speed = 1000 / np.mean([each["predict"] for each in sets.values()])
        point = speed, 100 * np.mean([each["all"] for each in sets.values()])
        axes.scatter(*point, s=60, color="#6b7280" if "peer" in name else "#2563eb")
        axes.annotate(name.replace("-", " "), point, (0, 8), textcoords="offset points", ha="center")
axes.set(xscale="log", xlabel="Images predicted a second", ylabel="Mean top-1, %")
axes.set_xticks(ticks := [10, 20, 50, 100, 200, 400], map(str, ticks))
axes.xaxis.set_minor_locator(NullLocator())
axes.margins(0.12, 0.18)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(args.output, dpi=100)
