"""What a long job tells its user. All of it goes to stderr."""

import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(label: str, total: int, unit: str, done: int = 0, hide: bool = False) -> tqdm:
    """A bar with the time remaining. It redraws rarely where stderr is a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        disable=hide,
        position=None if sys.stderr.isatty() else 0,  # or an inner bar writes cursor codes
        mininterval=interval,
        maxinterval=2 * interval,
        smoothing=0.05,
        dynamic_ncols=True,
    )


def versions(*libraries: str) -> dict[str, str]:
    """The installed versions of hiergraph and of those named libraries that are installed."""
    found = {"hiergraph": version("hiergraph")}
    for name in libraries:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
