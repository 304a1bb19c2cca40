"""groups.csv as people save it."""

from pathlib import Path

import pytest

from grouprw.data.readers.table import read_table, write_table
from grouprw.data.view import MAX_PEOPLE, Member, View
from grouprw.errors import InputError

CLEAN = """image,group,person,camera,split,role,x1,y1,x2,y2
pics/a.jpg,007,NA,1,test,query,10.5,20,40,120.25
pics/a.jpg,007,007,1,test,query,50,20,90,120
pics/é 中.jpg,7,7,2,train,,5,6,30,99
pics/é 中.jpg,NA,,2,train,,35,6,60,99
"""
HEADER, *ROWS = CLEAN.splitlines()


def read(text, encoding="utf-8"):
    Path("groups.csv").write_bytes(text.encode(encoding))
    return content(read_table(Path("groups.csv")))


def content(views):
    return sorted((v.image.as_posix(), v.group, v.camera, v.split, v.role, v.people, v.boxes.tolist()) for v in views)


def test_ids_are_text_and_a_picture_may_hold_several_views():
    assert read(CLEAN) == [
        ("pics/a.jpg", "007", "1", "test", "query", ["NA", "007"], [[10.5, 20, 40, 120.25], [50, 20, 90, 120]]),
        ("pics/é 中.jpg", "7", "2", "train", "", ["7"], [[5, 6, 30, 99]]),
        ("pics/é 中.jpg", "NA", "2", "train", "", [""], [[35, 6, 60, 99]]),
    ]


VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("10.5", "10,5").replace("0.25", "0,25"),
    "quoted decimal commas": CLEAN.replace("10.5", '"10,5"').replace("120.25", '"120,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,,,\n"),
    "title line": "My groups; spring, 2026\n\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case and spaces": CLEAN.replace(HEADER, HEADER.upper().replace(",", " , ").replace("X1", "X 1")),
    "keyword case and spaces": CLEAN.replace("test", " Test ").replace("query", "QUERY"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "Windows paths": CLEAN.replace("pics/", ".\\pics\\"),
    "other columns": CLEAN.replace("\n", ",note\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "two files joined": "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "rows reversed": "\n".join([HEADER, *ROWS[::-1]]),
}


@pytest.mark.parametrize("form", VARIANTS)
def test_a_saved_form_reads_as_the_clean_file(form):
    assert read(VARIANTS[form]) == read(CLEAN)


def test_width_and_height_columns():
    assert read("image,group,x,y,w,h\na.jpg,g,10,20,30,90")[0][-1] == [[10, 20, 40, 110]]


BOXES = "image,group,x1,y1,x2,y2\n"
FAULTS = {
    "look normalised": BOXES + "a.jpg,g,0.1,0.2,0.3,0.9",
    "row 3: x2 or y2 is less.*x y w h": BOXES + "a.jpg,g,5,20,30,90\na.jpg,g,100,20,30,90",
    "look like corners": "image,group,x,y,w,h\n" + "a.jpg,g,300,100,340,200\n" * 8,
    "row 2: x2 is '1,234'.*thousands": BOXES + 'a.jpg,g,5,20,"1,234",90',
    "row 2: x2 is '1.234'.*thousands": BOXES.replace(",", ";") + "a.jpg;g;5,5;20;1.234;90",
    "row 2: y1 is 'nan', not a number": BOXES + "a.jpg,g,5,nan,30,90",
    "row 2: y2 is '', not a number": BOXES + "a.jpg,g,5,6,30",
    "row 2: group is empty": BOXES + "a.jpg,,5,6,30,90",
    "row 2: 7 cells under 6": BOXES + "a.jpg,g,5,5,6,30,90",
    "quotation mark": BOXES + 'a.jpg,"g,5,6,30,90\na.jpg,g,5,6,30,90\n',
    "row 2: split is 'dev'": CLEAN.replace("test", "dev"),
    "row 3: camera is '2', but '1'": CLEAN.replace("007,007,1", "007,007,2"),
    "no header": "picture,team\n1,2",
    "needs the columns x1": "image,group,left\na,b,1",
    "group is there twice": "image,group,group,x1,y1,x2,y2\n",
    "no rows": BOXES,
    f"{MAX_PEOPLE + 1} people, and the limit": BOXES + "a.jpg,g,5,6,30,90\n" * (MAX_PEOPLE + 1),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(cause):
    with pytest.raises(InputError, match=f"groups.csv.*{cause}"):
        read(FAULTS[cause])


def test_another_encoding_is_refused_with_its_row():
    with pytest.raises(InputError, match="row 2: not UTF-8"):
        read(BOXES + "é.jpg,g,5,6,30,90", "cp1252")


def test_written_names_are_no_formulas_and_paths_read_back():
    write_table(Path("groups.csv"), [View(Path("=cmd/a.jpg"), (Member((1, 2, 30, 40), "", ""),), "=cmd")])
    assert Path("groups.csv").read_text().splitlines()[1].startswith("./=cmd/a.jpg,'=cmd,")
    assert read_table(Path("groups.csv"))[0].image == Path("=cmd/a.jpg")
