"""`table`'s rows in each format. Whatever users have named stays text."""

import sys
from collections.abc import Callable

from hiergraph.cli.output import print_json, print_table
from hiergraph.trainer.runs.cells import Record, cells

_LATEX = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
)


def _print_latex(rows: list[Record]) -> None:
    """The best row is bold. It needs the booktabs package."""
    header, *lines = ([cell.translate(_LATEX) for cell in line] for line in cells(rows))
    settings = len(rows[0]["settings"])
    print(rf"\begin{{tabular}}{{{'l' * settings}{'r' * (len(header) - settings - 1)}l}}")
    print(r"\toprule", " & ".join(header) + r" \\", r"\midrule", sep="\n")
    for line, row in zip(lines, rows, strict=True):
        print(" & ".join(rf"\textbf{{{cell}}}" if row["best"] else cell for cell in line) + r" \\")
    print(r"\bottomrule", r"\end{tabular}", sep="\n")


def _print_csv(rows: list[Record]) -> None:
    """The fields of `--json`, with a column for each setting."""
    from hiergraph.pipeline.spreadsheets import write_csv

    fields = [key for key in rows[0] if key not in ("settings", "names")]
    lines = ([*row["settings"].values(), *(row[key] for key in fields)] for row in rows)
    flat = (
        [("; ".join(map(str, v)) if isinstance(v, list) else v) for v in line] for line in lines
    )
    write_csv(sys.stdout, [[*rows[0]["settings"], *fields], *flat])


FORMATS: dict[str, Callable[[list[Record]], None]] = {
    "markdown": lambda rows: print_table(cells(rows)),
    "csv": _print_csv,
    "latex": _print_latex,
    "json": print_json,
}
