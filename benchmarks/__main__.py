"""python -m benchmarks [NAME...] runs the named benchmarks, or all of them."""

import sys
import tempfile
from pathlib import Path

from benchmarks import accuracy, commands, graphs, loading, report, scale, shapes, sweeps, training
from hiergraph.cli.output import print_table

BENCHMARKS = {
    "image": graphs.one_image,
    "photos": graphs.photo_folder,
    "build": graphs.whole_build,
    "segments": graphs.more_segments,
    "stages": graphs.stages,
    "loader": loading.loader,
    "hgcic": training.hgcic,
    "accuracy": accuracy.time_to_accuracy,
    "meshes": shapes.meshes,
    "dgcnn": training.dgcnn,
    "cloud": training.large_cloud,
    "start-up": commands.start_up,
    "commands": commands.every_command,
    "sweep": sweeps.short_runs,
    "report": report.large_report,
    "figures": report.commands,
    "scheduler": scale.scheduler,
    "scale": scale.scale,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            rows = list(BENCHMARKS[name](Path(scratch)))
        print_table([[name, "ours", "baseline", "ratio", "target"], *rows])
        print(flush=True)
