import pytest

from hiergraph.pipeline import HiergraphError
from tests.pipeline.sources.trees import split_of, splits_by, under, write_tree

ROWS = [(f"scans/{n}.png", "café" if n % 2 else "dog, small", f"p{n // 2}") for n in range(24)]
CLEAN = "file,label,group\n" + "".join(f'{file},"{label}",{group}\n' for file, label, group in ROWS)


@pytest.fixture
def labelled(tmp_path, opened):
    root = write_tree(tmp_path / "set", {"scans": 24})

    def read(text, **options):
        (root / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return opened(root, labels=root / "table.csv", **options)

    return read


def test_labels_and_groups_come_from_the_table(labelled):
    samples = labelled(CLEAN)
    labels = [samples.classes[label] for label in samples.table["label"]]
    assert sorted(zip(samples.names(), labels, samples.file_groups, strict=True)) == sorted(ROWS)
    by_patient = splits_by(samples, lambda name: int(name[6:-4]) // 2)
    assert all(len(splits) == 1 for splits in by_patient.values())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(',"', ';"').replace('",', '";').replace("file,label,", "File;LABEL ;"),
        CLEAN.replace(',"', "\t").replace('",', "\t").replace("file,label,", "file\tlabel\t"),
        "Scans of 2026,,\n\n" + CLEAN.replace("\n", ",\n,,\n"),
        CLEAN.replace(',"', ' , "'),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("scans/", ".\\scans\\"),
        CLEAN.replace("scans/", "set/scans/"),
        CLEAN.replace("scans/", "").replace(".png", ""),
        CLEAN + CLEAN,
        CLEAN.replace("group", "Patient ID"),
    ],
)
def test_as_spreadsheets_save_it(labelled, text):
    saved, clean = labelled(text), labelled(CLEAN)
    assert (saved.fingerprint(), split_of(saved)) == (clean.fingerprint(), split_of(clean))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "scans/99.png,café,p1\n", "line 26: scans/99.png is not among"),
        (CLEAN + "scans/0.png,café,p0\n", "line 26: scans/0.png conflicts with line 2"),
        (CLEAN.replace('"café",p0', ",p0"), "line 3: scans/1.png has no label"),
        (CLEAN.replace('"café",p0', "Café,p0"), "labels 'Café' and 'café'"),
        (CLEAN.replace("café", "café\nmore", 1), "line 4: its label .* control character"),
        (CLEAN.replace('"café",p0', "#N/A,p0"), "line 3: #N/A marks a missing label"),
        (CLEAN.replace("café", "café.", 1), "labels 'café' and 'café.'"),
        (CLEAN.replace("café", "\uff43afé", 1), "labels 'café' and '\uff43afé'"),
        (CLEAN.replace("café", "<b>café</b>", 1), "labels '<b>café</b>' and 'café'"),
        (CLEAN.replace(",p0", ",P0", 1), "groups 'P0' and 'p0'"),
        (CLEAN.replace('"', ""), "line 2 has more cells"),
        (CLEAN.replace("group", "split"), "line 2: the split 'p0'"),
        (CLEAN.replace("group", "group_id"), "group_id"),
        (CLEAN.replace("label", "kind"), "file and label, but starts 'file,kind,group'"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_faults_are_named(labelled, text, message):
    with pytest.raises(HiergraphError, match=message):
        labelled(text)


def test_repeated_and_absent_rows_are_named(labelled, capsys):
    lines = CLEAN.splitlines(keepends=True)
    samples = labelled("".join([*lines[:-1], lines[1], "gone.png,café,\n"]), skip_bad=True)
    assert (len(samples), list(samples.skipped)) == (23, ["gone.png"])
    said = capsys.readouterr().err
    assert "scans/0.png (line 25)" in said
    assert "table.csv: scans/23.png" in said


def test_a_split_column_is_kept_unless_it_parts_a_group(labelled):
    def table(tested):
        rows = (f"{n}.png,{n % 2},p{n // 2},{'Test' * (n < tested)}\n" for n in range(24))
        return "file,label,group,split\n" + "".join(rows)

    assert splits_by(labelled(table(4)), lambda name: int(name[6:-4]) < 4) == {
        True: {"test"},
        False: {"train", "val"},
    }
    with pytest.raises(HiergraphError, match="groups p2 are each in several splits"):
        labelled(table(5))


def test_split_folders_hold_where_the_table_has_no_splits(tmp_path, opened):
    root = write_tree(tmp_path / "set", under("{}", classes=["train", "test"]))
    rows = [f"{split}/{n}.png,{n % 2}\n" for split in ("train", "test") for n in range(10)]
    (tmp_path / "t.csv").write_text("file,label\n" + "".join(rows))
    samples = opened(root, labels=tmp_path / "t.csv")
    assert splits_by(samples, lambda name: name[:4])["test"] == {"test"}
    (tmp_path / "t.csv").write_text("file,label\n0.png,a\n")
    with pytest.raises(HiergraphError, match=r"0.png could be test/0.png, train/0.png"):
        opened(root, labels=tmp_path / "t.csv")


def test_splits_are_found_in_a_column_of_another_name(labelled):
    rows = (f"{n}.png,{n % 2},{'test' if n < 9 else 'train'}\n" for n in range(24))
    splits = split_of(labelled("file,label,subset\n" + "".join(rows)))
    assert {name for name in splits if splits[name] == "test"} == {file for file, *_ in ROWS[:9]}


def test_a_patients_folder_is_a_group_without_class_folders(tmp_path, opened):
    root = write_tree(tmp_path / "set", {f"Patient_{n}/slices": 4 for n in range(10)})
    rows = (f"Patient_{n}/slices/{k}.png,{n % 2}\n" for n in range(10) for k in range(4))
    (root / "table.csv").write_text("file,label\n" + "".join(rows))
    by_patient = splits_by(opened(root, labels=root / "table.csv"), lambda name: name[:9])
    assert [len(splits) for splits in by_patient.values()] == [1] * 10
