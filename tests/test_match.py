"""The Python API and `grouprw match`."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support import COLOUR, HOSTILE, cli, refusal, rows_of, table, write_rows

from grouprw import InputError, Matcher, Photo
from grouprw.data.decoding import read_picture
from grouprw.data.members import Member
from grouprw.data.readers.table import read_table
from grouprw.search import store


@pytest.fixture
def gallery(dataset):
    return write_rows("gallery", [row for row in rows_of(dataset) if row["split"] == "test"])


@pytest.mark.parametrize("with_checkpoint", [True, False])
def test_a_mirrored_view_finds_itself_person_by_person(with_checkpoint, trained, gallery):
    view, *others = sorted(read_table(gallery / "groups.csv"), key=len, reverse=True)
    if not with_checkpoint:  # a ViT-B describes these
        few = {str(each.image) for each in (view, *others[::4])}
        gallery = write_rows("few", [row for row in rows_of(gallery) if row["image"] in few])
    mirrored, boxes = read_picture(view.image)[:, ::-1], view.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [640, 0, 640, 0]
    results = Matcher(trained / "last.ckpt" if with_checkpoint else None).match(
        Photo(mirrored, boxes[1:]), gallery, top=3
    )
    (ranking,) = results.rankings
    best = ranking.matches[0]
    assert [match.rank for match in ranking.matches] == [1, 2, 3] and best.gallery.image == view.image
    assert len(best.people) == len(view) - 1 and best.left_out == ([], [0])
    assert all(abs(640 - best.query.boxes[i, 2] - view.boxes[j, 0]) < 0.01 for i, j, _ in best.people)
    assert best.probability > ranking.matches[-1].probability


def test_paths_and_arrays_agree_and_a_view_never_matches_itself(trained, gallery):
    matcher, view = Matcher(trained / "last.ckpt"), read_table(gallery / "groups.csv")[0]
    photos = [Photo(view.image, view.boxes), Photo(read_picture(view.image), view.boxes[::-1])]
    by_path, by_array = (ranking.matches for ranking in matcher.match(photos, gallery, top=99).rankings)
    assert len(by_path) == 19 and view.image not in [match.gallery.image for match in by_path]
    others = [match.score for match in by_array if match.gallery.image != view.image]
    assert [match.score for match in by_path] == pytest.approx(others, abs=0.05)


def test_a_gallery_is_described_once_and_never_stale(trained, dataset, monkeypatch):
    described, features_of = [], store.features_of
    monkeypatch.setattr(
        store,
        "features_of",
        lambda m, loader, *rest: described.append(len(loader.views)) or features_of(m, loader, *rest),
    )
    root = Path(shutil.copytree(dataset, "copy"))
    matcher = Matcher(trained / "last.ckpt")
    first = matcher.describe(root)
    assert matcher.describe(root) is first
    assert Matcher(trained / "last.ckpt").describe(root).descriptions.features.equal(first.descriptions.features)
    cv2.imwrite(str(first.views[0].image), read_picture(first.views[0].image))
    assert not matcher.describe(root).descriptions.features.equal(first.descriptions.features)
    write_rows(root, [row | {"y1": 0} if number == 9 else row for number, row in enumerate(rows_of(root.absolute()))])
    matcher.describe(root)
    Matcher(config="multigrain.yaml").describe(root)
    assert described == [68, 0, 1, 1, 68]


def test_unusable_pictures_are_reported_and_the_rest_go_on(gallery):
    Path("mine").mkdir()
    for name, width in (("empty", 50), ("crowd", 60), ("good", 70)):
        cv2.imwrite(f"mine/{name}.png", np.zeros((90, width, 3), np.uint8))
    Path("mine/cut.png").write_bytes(Path("mine/good.png").read_bytes()[:60])
    matcher, people = Matcher(config="multigrain.yaml"), {50: 0, 60: 101, 70: 1}
    matcher._detector = SimpleNamespace(
        detect=lambda views: [[Member((1, 1, 20, 60), "", str(view.image))] * people[view.extent[0]] for view in views]
    )
    results = matcher.match("mine", gallery)
    assert [ranking.query.image.name for ranking in results.rankings] == ["good.png"]
    for reason, cause in zip(sorted(results.skipped), ("the limit is 100", "damaged", "nobody"), strict=True):
        assert cause in reason and reason in str(results)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (np.zeros((9, 9, 3)), "float64"),
        (Photo(np.zeros((9, 9, 3), np.uint8), [1, 2, 3, 4]), "rows of four"),
        (Photo(np.zeros((9, 9, 3), np.uint8), [[20, 20, 30, 40]]), "box 1.*outside"),
        ("gone.jpg", "gone.jpg cannot be read"),
        ([], "nothing to match"),
    ],
)
def test_bad_queries_are_refused(query, cause, gallery):
    with pytest.raises(InputError, match=cause):
        Matcher(config="multigrain.yaml").match(query, gallery)


def test_names_stay_text_in_the_csv_and_a_foreign_page_is_kept(dataset, gallery):
    rows = rows_of(dataset)
    query = [row | {"group": HOSTILE} for row in rows if row["image"] == rows[-1]["image"]]
    cli("match", write_rows("query", query) / "groups.csv", gallery, *COLOUR, "--out", "out")
    rows = table("out/matches.csv")
    assert [row["rank"] for row in rows] == list("12345") and rows[0]["query_group"] == f"'{HOSTILE}"
    Path("out/matches.csv").unlink()
    assert "from something else" in refusal("match", gallery, gallery, "--out", "out")
