"""Draw the benchmark's ratios at full size: plot_bench.py RESULTS.csv PICTURE"""

import csv
import sys

import matplotlib.pyplot as plt

SERIES = {
    "cusparse": "MatMult, cuSPARSE in fp32 (precision alone)",
    "exact": "MatMult, exact (format alone)",
    "single": "MatMult, single",
    "half": "MatMult, half values",
    "solve": "Solve with Jacobi: CG, or GMRES on convection7",
}


def largest_cases(path: str) -> dict[str, dict[str, str]]:
    """Each problem's row of results with the most matrix rows."""
    cases: dict[str, dict[str, str]] = {}
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            known = cases.setdefault(row["problem"], row)
            if int(row["rows"]) > int(known["rows"]):
                cases[row["problem"]] = row
    return cases


def draw(cases: dict[str, dict[str, str]], picture: str) -> None:
    """Draw a group of bars for each problem."""
    figure, axes = plt.subplots(figsize=(11, 4), layout="constrained")
    width = 1 / (len(SERIES) + 1)
    for i, (column, label) in enumerate(SERIES.items()):
        places = [p + (i - len(SERIES) // 2) * width for p in range(len(cases))]
        axes.bar(places, [float(case[column]) for case in cases.values()], width, label=label)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(cases)), list(cases))
    axes.set_ylabel("speed over the faster stock type")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    draw(largest_cases(sys.argv[1]), sys.argv[2])
