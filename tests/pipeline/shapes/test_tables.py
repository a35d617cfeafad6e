import numpy as np
import pytest

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.shapes.files import read_shape

POINTS = [[1.5, 2, -3], [4, 0.25, 6], [-7, 8, 9000], [1, 1, 1]]


def table(form="{x} {y} {z}", header=None):
    rows = [form.format(x=x, y=y, z=z, i=i) for i, (x, y, z) in enumerate(POINTS)]
    return "\n".join([header, *rows] if header else rows) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        table("{x},{y},{z}"),
        table("{x}, {y}, {z},"),
        table("{x};{y};{z}"),
        table(",{x},{y},{z}"),
        table('"{x}"|"{y}"|"{z}"'),
        table("{x}\t{y}\t{z}\r\n\r"),
        table("{x:e} {y:+} {z} 0 0 1 # 1 é"),
        table().replace("-", "\N{MINUS SIGN}"),
        "\ufeff" + table().rstrip(),
        table("{x}\t{y}\t{z}", "x\ty\tz").encode("utf-16"),
        table(header="4\n# scan 7\nScan 7 of 12 in 2024\nx y z") + "End of scan\n",
        table("{x},{y},{z},", "//X,Y,Z"),
        table("{z} {y} {x}", "# z, y, x"),
        table("{z} {y} {x}", "Z (m) Y (m) X (m)"),
        table("{y},{x},{z}", "Northing,Easting,Elevation\nm,m,m"),
        table("{i},{x},{y},{z}", ",x,y,z"),
        table("{i},{x},{y},{z}", "id,a,b,c"),
        table("{x:f},{y:f},{z:f}", "0,1,2"),
        table("{i},{x:f},{y:f},{z:f}", ",0,1,2"),
        table("{i},{x},{y},{z},7,", "frame,x,y,z,intensity"),
        table("{i} {x} {y} {z} 7", "Point ID X Y Z intensity"),
        table("{x} {y} {z} 7", "# columns: x y z"),
        table(header="# x y z in metres"),
        table("{x} ,{y} ,{z}"),
        table("{x} , {y} , {z}"),
        table("'{x}','{y}','{z}'"),
        table("{x},{y},{z},plot 7 of 12 in 2024"),
        table('"{i}" {x} {y} {z}', '"x" "y" "z"'),
        table("0,0,1,{x},{y},{z}", "normal_x,normal_y,normal_z,pos_x,pos_y,pos_z"),
        table("7,{x},{y},{z}", "intensity,x_mm,y_mm,z_mm"),
        table("7,{x},{y},{z}", '"t","Points:0","Points:1","Points:2"'),
        table("{x},{y},{z},low shrub", "x,y,z,cover"),
        table("{x},{y},{z},,nan"),
        table("{x},{y},{z}", "Scan 7,,\n,,"),
        table("a,{x},{y},{z}", "tag,x,y,z") + "Total,-0.5,11.25,9004\n",
        table('"shrub, low\n2",{x},{y},{z},a,b,c,d', "cover,x,y,z,e,f,g,h"),
        table("tree #{i},{x},{y},{z}", "tag,x,y,z"),
        table("{x} {y} {z} low shrub").replace("low ", "", 1),
        table("low shrub {x} {y} {z}", "cover x y z").replace("low ", "", 1),
        table("café;{x};{y};{z}").encode("cp1252"),
        table("{x};{y};{z}", "sep=;\nx;y;z").replace(".", ","),
        table("{x} {y} {z}").replace(".", ","),
        table('"{x}","{y}","{z}"').replace(".", ","),
        table('{x},{y},"{z:,}"'),
    ],
)
def test_spellings(save, text):
    assert read_shape(save(text, "scan.txt")).vertices.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,500;2;3\n4;5,250;6\n", "decimals or thousands"),
        (table("{x:.1f},{y:.1f},{z:.1f}", "x,y,z").replace(".", ","), "commas inside"),
        (table("{x},{y},{z}").replace(".25", ",25"), "line 2 has 4 numbers"),
        (table() + "1 2\n", "line 5 has 2"),
        ("1,,3,4\n" * 3, "empty field"),
        (table("{x},{y},{z},5").replace("0.25", ""), "line 2 has an empty field"),
        (table().replace("1.5", "NaN"), "line 1"),
        (table().replace("1.5", "n/a"), "line 1 has 'n/a'"),
        (table().replace("1.5 ", ""), "line 1 has 2"),
        (table("{x},{y},{z}", "x,y,z").replace("1.5,2", "?,?"), "line 2"),
        (table("{x},{y},{z}").replace("1.5", "#DIV/0!"), "line 1"),
        (table("{i} {x} {y} {z}"), "counts up"),
        (table("{x},{y},{z}", "x,y,label"), "no column z"),
        (table("{x},{y},{z},0", "x,y,z,x"), "repeats"),
        (table("{x} {y} {z} 7 7", "# columns x y z"), "one name"),
        ("read me\n", "no line of three"),
    ],
)
def test_what_is_ambiguous_is_named(cloud_of, text, message):
    with pytest.raises(HiergraphError, match=rf"scan\.xyz: .*{message}"):
        cloud_of(text, "scan.xyz")


def test_a_point_may_be_0_1_2(save):
    assert len(read_shape(save("0,1,2\n" + table("{x},{y},{z}"), "a.csv")).vertices) == 5


def test_npy_is_the_same_cloud(cloud_of, tmp_path):
    np.save(tmp_path / "a.npy", np.array(POINTS, np.float32))
    saved = cloud_of((tmp_path / "a.npy").read_bytes(), "b.npy")
    np.testing.assert_array_equal(saved.pos, cloud_of(table(), "a.xyz").pos)
    assert saved.distinct == 4
