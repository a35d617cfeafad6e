"""Sources whose files are never decoded, so each need only differ from the others."""

from collections import defaultdict

from hiergraph.pipeline.settings import SPLITS


def write_tree(root, folders, suffix=".png"):
    """`folders` gives the number of files in each; a name with a suffix is one file."""
    for folder, count in folders.items():
        is_file = "." in folder.rpartition("/")[2]
        names = [folder] if is_file else [f"{folder}/{n}{suffix}" for n in range(count)]
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(name)
    return root


def under(*parents, each=10, classes=("cat", "dog")):
    """Each parent is a pattern with a place for the class."""
    return {parent.format(name): each for parent in parents for name in classes}


def split_of(samples):
    return {
        name: (*SPLITS, None)[split]
        for name, split in zip(samples.names(), samples.table["split"], strict=True)
    }


def splits_by(samples, key):
    """The splits that the names with each key have gone to."""
    found = defaultdict(set)
    for name, split in split_of(samples).items():
        found[key(name)].add(split)
    return found
