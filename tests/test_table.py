"""groups.csv as people save it."""

import os
from pathlib import Path

import pytest
from PIL import Image
from support import refusal

from grouprw.data.members import MAX_PEOPLE, Member
from grouprw.data.readers.table import read_table, write_table
from grouprw.data.view import View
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
    "bars": CLEAN.replace(",", "|"),
    "a second file with its own BOM": "\n".join([HEADER, *ROWS[:2], "\ufeff" + HEADER, *ROWS[2:]]),
    "repeated rows": CLEAN + "\n".join([ROWS[0].replace("10.5", "10.50"), *ROWS[1:]]),
    "a row repeated without its person": CLEAN + ROWS[0].replace("NA", ""),
    "ids as floats": "\n".join(
        [HEADER, ROWS[0].replace(",1,", ",1.0,"), *ROWS[1:], "pics/é 中.jpg,7.00,7.,2,train,,5,6,30,99"]
    ),
    "numpy's floats": CLEAN + ROWS[0].replace(",1,", ",1.000000000000000000e+00,"),
    "other words for splits": CLEAN.replace("train", "Training").replace("query", "probe"),
    "the role as the split": CLEAN.replace("test,query", "query,"),
    **{
        f"{text} for nobody": CLEAN.replace("NA,,", f"NA,{text},")
        for text in ("-1", "-2", "-1.0", "\u22121", "?", "Unknown")
    },
    **{
        header: CLEAN.replace(HEADER, header)
        for header in (
            "filename,group_id,person_id,camera_id,subset,role,xmin,ymin,xmax,ymax",
            "File Name,Group No.,Person #,Cam,Set,Role,Left,Top,Right,Bottom",
            "imagePath,groupId,personID,cameraName,dataSplit,role,bboxXMin,bboxYMin,bboxXMax,bboxYMax",
            "imagefilename,groupnumber,personuid,cameraindex,datasetsplit,role,minx,miny,maxx,maxy",
            "img_path,gid,pid,camid,partition,role,x0,y0,x1,y1",
            "image_name,group-label,global_person_id,camera index,split,role,xtl,ytl,xbr (px),ybr (px)",
        )
    },
    "rows reversed": "\n".join([HEADER, *ROWS[::-1]]),
}


@pytest.mark.parametrize("form", VARIANTS)
def test_a_saved_form_reads_as_the_clean_file(form):
    assert read(VARIANTS[form]) == read(CLEAN)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("x,y,w,h", "10,20,30,90"),
        ("bb_left,bb_top,bb_width,bb_height", "10,20,30,90"),
        ("width,height,bbox_x,bbox_y,bbox_width,bbox_height", "640,360,10,20,30,90"),
        ("width,height,xmin,ymin,xmax,ymax", "640,360,10,20,40,110"),
        ("x,y,w,h,width,height,left", "10,20,30,90,640,360,yes"),
        ("w,h,bbox_x,bbox_y,bbox_w,bbox_h", "640,360,10,20,30,90"),
        ("x_center,y_center,width,height", "25,65,30,90"),
    ],
)
def test_other_kinds_of_box(header, cells):
    assert read(f"image,group,{header}\na.jpg,g,{cells}")[0][-1] == [[10, 20, 40, 110]]


def test_unused_columns_are_listed_and_the_plainest_name_wins():
    Path("groups.csv").write_text("image_id,file,group,group_name,num_person,person,x,y,w,h\n3,a.jpg,g,x,1,p,1,2,3,4")
    notes = []
    (view,) = read_table(Path("groups.csv"), notes.append)
    assert (view.image.name, view.group, view.people) == ("a.jpg", "g", ["p"])
    assert notes == ["groups.csv: unused columns: 'image_id', 'group_name', 'num_person'"]


def test_two_unicode_forms_are_one_id_and_one_path():
    Path("Zoe\u0308.jpg").touch()
    groups = "Zoë", "Zoe\u0308", "Zoë\u200b", "12", "\uff11\uff12", "012", "1.10", "1.1"
    views = read(BOXES + "".join(f"Zoë.jpg,{group},5,6,30,{90 + n}\n" for n, group in enumerate(groups)))
    assert {view[1]: len(view[-1]) for view in views} == {"Zoë": 3, "12": 2, "012": 1, "1.10": 1, "1.1": 1}
    assert all(Path(view[0]).exists() for view in views)


def test_percentages_are_refused_unless_the_header_says_pixels():
    Image.new("RGB", (640, 360)).save("large.png")
    Image.new("RGB", (128, 96)).save("small.png")
    with pytest.raises(InputError, match=r"look like percentages.*x1_px"):
        read(BOXES + "large.png,g,5,6,30,101.5")
    assert read(BOXES.replace("x1", "x1_px") + "large.png,g,5,6,30,90") and read(BOXES + "small.png,g,5,6,30,90")


def test_a_table_past_a_limit_is_refused_before_its_rows_are_read():
    with pytest.raises(InputError, match="190 MB and 1,500,000 boxes"):
        read(BOXES + "x\n" * 1_500_001)
    os.truncate("groups.csv", 10**11)
    assert "190 MB" in refusal("check", "--data.root", ".")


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
    "no header": "file,team\n1,2",
    "needs the columns x1": "image,group,left\na,b,1",
    "group is there twice": "image,group,group,x1,y1,x2,y2\n",
    "no rows": BOXES,
    f"{MAX_PEOPLE + 1} people, and the limit": BOXES + "".join(f"a.jpg,g,5,6,30,{90 + n}\n" for n in range(101)),
    "row 2: x1 is '5%', a percentage": BOXES + "a.jpg,g,5%,6%,30%,90%",
    "camera is there twice, as 'cam_id' and 'camera_name'": f"cam_id,camera_name,{BOXES}",
    "'source_camera' may or may not say which camera": f"source_camera,{BOXES}",
    "'camera' is empty in every row, and 'cam_id' is not": f"camera,cam_id,{BOXES},1,a.jpg,g,5,6,30,90",
    "row 3: person 'NA' has another box of the same view in groups.csv, row 2": CLEAN.replace("007,007", "007,NA"),
    "row 6: this box is person 'x' here, and person 'NA' in groups.csv, row 2": CLEAN + ROWS[0].replace("NA", "x"),
    "row 2: camera is 'cam1', and 'Cam1' in groups.csv, row 4": CLEAN.replace(",1,", ",cam1,").replace(",2,", ",Cam1,"),
    r"row 2: person is '1.23E\+15', a long number": CLEAN.replace("007,NA", "007,1.23E+15"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(cause):
    with pytest.raises(InputError, match=f"groups.csv.*{cause}"):
        read(FAULTS[cause])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32", "utf-8-sig"])
def test_another_encoding_reads_as_the_clean_file(encoding):
    text = CLEAN.replace(" 中", " Peña €")
    assert read(text, encoding) == read(text)


@pytest.mark.parametrize("name", ["=cmd", "@home", "-1", "+", "'@quoted", "'plain"])
def test_written_names_are_no_formulas_and_read_back(name):
    write_table(Path("groups.csv"), [View(Path(name, "a.jpg"), (Member((1, 2, 30, 40), name),), name)])
    assert not any(cell.startswith(tuple("=@+-")) for cell in Path("groups.csv").read_text().splitlines()[1].split(","))
    (view,) = read_table(Path("groups.csv"))
    assert (view.image, view.group, view.people) == (Path(name, "a.jpg"), name, [name])
