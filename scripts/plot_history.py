"""Draw the residual histories in a file from mxpcheck -json, with a panel for each solver."""

import argparse
import json
import math
import re
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

Row = dict[str, Any]

MAX_PANELS = 36


def read_panels(path: str, search: str) -> dict[str, list[Row]]:
    """The rows that have a history, by 'matrix method pc'."""
    panels: dict[str, list[Row]] = {}
    with open(path, encoding="utf-8", errors="replace") as file:
        for row in json.load(file):
            title = f"{row['matrix']} {row['method']} {row['pc']}"
            if row["history"] and re.search(search, title):
                panels.setdefault(title, []).append(row)
    return panels


def draw_panel(axes: Axes, title: str, rows: list[Row]) -> None:
    """A line for what the solver saw, and a dot for the recomputed residual at its end."""
    for row in rows:
        steps = [step for step, _ in row["history"]]
        norms = [norm or math.nan for _, norm in row["history"]]
        stock = row["precision"] == "stock"
        label = f"{row['precision']}: {row['verdict']}"
        (line,) = axes.semilogy(
            steps, norms, label=label, color="silver" if stock else None, lw=4 if stock else 1.2
        )
        axes.plot(row["iterations"], row["residual"] or math.nan, "o", color=line.get_color())
    if rows[0]["tolerance"]:
        axes.axhline(rows[0]["tolerance"], color="black", linestyle=":", linewidth=0.8)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="iteration", ylabel=f"relative {rows[0]['norm']} norm")
    axes.legend(fontsize="small", frameon=False)


def draw(panels: dict[str, list[Row]], picture: str) -> None:
    """Draw the panels in a grid."""
    columns = math.ceil(math.sqrt(len(panels)))
    lines = math.ceil(len(panels) / columns)
    figure = plt.figure(figsize=(5 * columns, 3.8 * lines + 0.3), layout="constrained")
    for place, (title, rows) in enumerate(panels.items(), 1):
        draw_panel(figure.add_subplot(lines, columns, place), title, rows)
    figure.supxlabel("lines: the solver's own norm; dots: the true residual", size="small")
    figure.savefig(picture, dpi=100)


def main() -> None:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", help="the JSON file")
    parser.add_argument("picture", help="the file to write: .png, .pdf or .svg")
    parser.add_argument("--search", default="", help="a pattern for 'matrix method pc'")
    args = parser.parse_args()
    try:
        panels = read_panels(args.results, args.search)
    except (json.JSONDecodeError, KeyError, TypeError):
        parser.error(f"{args.results} is not a complete file from mxpcheck -json")
    except (OSError, re.error) as error:
        parser.error(str(error))
    if not 0 < len(panels) <= MAX_PANELS:
        parser.error(f"{len(panels)} solvers match; choose 1 to {MAX_PANELS} with --search")
    try:
        draw(panels, args.picture)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
