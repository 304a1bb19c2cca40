"""`grouprw follow`, and footage in `grouprw match`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
from support import COLOUR, TINY, cli, python_in, record, refusal, table, write_video
from videos import two_cameras, walk

from grouprw import InputError, Matcher, Photo, Tracked, follow, track
from grouprw.data.decoding import encode_picture
from grouprw.data.pictures import pixels_of
from grouprw.search import store
from grouprw.tracking.footage import Footage
from grouprw.tracking.sightings import sightings_of
from grouprw.tracking.sources import Source, open_source
from grouprw.tracking.tracks import Track

BY_COLOUR = {"config": COLOUR[1]}


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    return two_cameras(tmp_path_factory.mktemp("cameras"))


def words(cameras, *more):
    return "follow", *cameras[0], *(word for file in cameras[1] for word in ("--tracks", file)), *more


def test_the_command_links_a_group_names_its_people_and_overwrites_nothing(cameras, capsys):
    starts = "--start", "2027-01-31T23:59:59+01:00", "--start", "2027-01-31T23:00:00Z"
    cli(*words(cameras, *COLOUR, *starts, "--video", "--out", "out"))
    assert "1 of 3 groups were seen again" in capsys.readouterr().out
    (link,) = table("out/links.csv")
    assert [link[name] for name in ("group", "camera_b", "tracks_a", "time_b")] == [
        *("hall-1", "'=door", "1 2 3", "2027-02-01T00:00:03+01:00")
    ]
    assert [text[:5] for text in link["people"].split()] == ["a1=b1", "a2=b2", "a3=b3"]
    assert {(row["track"], row["group"]) for row in table("out/tracks.csv")} == {
        *((number, "hall-1") for number in "123"),
        *((number, "hall-2") for number in "45"),
        *((number, "'=door-1") for number in "78"),
        *((number, "") for number in "69"),
    }
    with av.open("out/hall-annotated.mp4") as video:
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(120) / 10)
    left_edge = frames[20].to_ndarray(format="rgb24")[30:70, 109].astype(int)
    assert np.ptp(left_edge, axis=1).mean() > 40
    assert "may hold your corrections" in refusal(*words(cameras, "--out", "out"))


def test_a_model_trains_on_what_is_written_and_follows_with_it(cameras, trained, capsys):
    follow(cameras[0], tracks=cameras[1], **BY_COLOUR).save("out")
    rows = table("out/groups.csv")
    people = {camera: {row["person"] for row in rows if row["camera"] == camera} for camera in ("hall", "'=door")}
    assert list(map(len, people.values())) == [6, 6] and len(set.intersection(*people.values())) == 3
    Path("out").rename("moved")
    cli("check", "--data.root", "moved")
    keys = *TINY, "--data.root", "moved", "--init_from", trained / "last.ckpt", "--trainer.max_steps", 3
    cli("train", *keys, "--run_dir", "run")
    assert "nothing is scored" in capsys.readouterr().out and record("run").step == 3
    assert "has no test split" in refusal("train", *keys, "--test_untrained", "true")
    assert "test split's 0 queries" in refusal("test", "--ckpt", "run/last.ckpt")
    cli("export", "run/last.ckpt", "--out", "export")
    by_file, by_export = (follow(cameras[0], tracks=cameras[1], checkpoint=x) for x in ("run/last.ckpt", "export"))
    assert by_file.names == by_export.names and len(by_file.names) == 4


def test_a_group_is_found_again_under_one_camera_and_strangers_are_not():
    for name, last, groups in (("again", [2, 1], 2), ("others", [5, 6], 3), ("one", [1, 6], 3)):
        video, tracks = walk(f"{name}.mp4", [(0, 10, [1, 2]), (20, 220, [3, 4]), (60, 10, last)])
        assert len(follow(video, tracks=[tracks], **BY_COLOUR).groups) == groups


def test_someone_alone_who_comes_again_has_one_label_to_train_on():
    video, tracks = walk("a.mp4", [(0, 10, [1, 2]), (10, 220, [3]), (60, 10, [4, 5, 6]), (70, 220, [3])])
    follow(video, tracks=[tracks], **BY_COLOUR).save("out")
    assert {row["person"] for row in table("out/groups.csv")} == {f"a-track-{number}" for number in range(1, 7)}


def test_neither_the_order_of_the_sources_nor_the_numbers_of_tracks_matter(cameras):
    tracked = [track(video, tracks=file) for video, file in zip(*cameras, strict=True)]
    renumbered = [
        replace(each, **{name: {50 - n: x for n, x in getattr(each, name).items()} for name in ("tracks", "groups")})
        for each in reversed(tracked)
    ]
    (first,), (second,) = (follow(each, **BY_COLOUR).links for each in (tracked, renumbered))
    assert first.log_odds == pytest.approx(second.log_odds, abs=1e-2)


def test_a_link_shows_that_people_who_seemed_alone_are_companions(cameras):
    hall, door = (track(video, tracks=file) for video, file in zip(*cameras, strict=True))
    apart = replace(door, groups={number: 0 * own for number, own in door.groups.items()})
    found = follow([hall, apart], **BY_COLOUR)
    groups = {row[3]: row[4] for row in found.rows() if row[0] == "=door"}
    assert groups == dict.fromkeys([1, 2, 3], "hall-1") | dict.fromkeys([7, 8, 9], "")


def test_a_run_that_is_started_again_describes_nothing_twice(cameras, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    follow(cameras[0][0], tracks=cameras[1][:1], **BY_COLOUR)
    described, features_of = [], store.features_of
    monkeypatch.setattr(store, "features_of", lambda *x: described.append(len(x[1].views)) or features_of(*x))
    follow(cameras[0], tracks=cameras[1], **BY_COLOUR)
    assert described == [0, 24] and not any(Path("cache/stills").iterdir())


def test_footage_with_nobody_or_blank_people_gives_no_links(cameras, tiny_detector):
    write_video("empty.mp4", np.zeros((130, 300, 400, 3), np.uint8))
    follow("empty.mp4", detector=str(tiny_detector), threshold=1, interval=9, **BY_COLOUR).save("out")
    assert table("out/links.csv") == table("out/groups.csv") == []
    Path("blank.mp4").symlink_to("empty.mp4")
    found = follow(["empty.mp4", "blank.mp4"], tracks=cameras[1], **BY_COLOUR)
    assert len(found.groups) == 4 and found.links == found.doubts == []
    nobody = replace(found.cameras[0], tracks={}, groups={})
    assert len(follow([nobody, track(cameras[0][0], tracks=cameras[1][0])], **BY_COLOUR).groups) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"starts": ["09:30:00"]}, "once for each of the 2 sources"),
        ({"starts": ["0930", "09:31"]}, "'0930' is not a time"),
        ({"starts": ["09:30", "2027-01-31 09:31"]}, "cannot be compared"),
        ({"fps": [1, 2, 3]}, "once for each"),
        ({"fps": 0}, "above 0"),
    ],
)
def test_bad_options_are_refused(options, cause, cameras):
    with pytest.raises(InputError, match=cause):
        follow(cameras[0], tracks=cameras[1], **options, **BY_COLOUR)


def test_a_bad_source_is_refused_before_any_is_searched(cameras):
    Path("hall.avi").write_text("no video")
    Path("yard.avi").write_text("no video")
    assert "would both be the camera 'hall'" in refusal("follow", cameras[0][0], "hall.avi", "--out", "out")
    assert "yard.avi is not a video" in refusal("follow", cameras[0][0], "yard.avi", "--out", "out")


def standing(boxes, groups):
    """Tracks of 100 frames, from each one's boxes in the first half and in the second, with None for absent."""
    tracks, numbers = {}, {}
    for number, halves in enumerate(boxes, 1):
        frames = np.array([frame for frame in range(1, 101) if halves[frame > 50]])
        tracks[number] = Track(frames, np.array([halves[int(frame > 50)] for frame in frames], float))
        numbers[number] = np.full(len(frames), groups[number - 1])
    return sightings_of(Tracked(Source(Path(), "a", 10), np.arange(100) / 10, tracks, numbers, []), (400, 300), set())


def test_each_member_is_described_by_the_frames_that_show_them():
    first, second, before_first, before_second = ([x, y, x + 40, y + 100] for y in (50, 60) for x in (50, 100))
    group, passer_by = standing([[first] * 2, [second] * 2, [before_first, before_second]], [1, 1, 0])
    assert {shot.frame > 50 for shot in group.shots[1]} == {True} and passer_by.tracks == [3]
    assert {shot.frame > 50 for shot in group.shots[2]} == {False}


def test_a_member_whose_track_breaks_counts_once():
    first, second = [50, 50, 90, 150], [100, 50, 140, 150]
    group, rest = standing([[first] * 2, [second, None], [None, second]], [1, 1, 1])
    assert (group.tracks, group.frames, rest.tracks, rest.name) == ([1, 2], (1, 100), [3], "")


def test_the_next_clearest_frame_takes_the_place_of_a_damaged_one(cameras):
    Path("frames").mkdir()
    for frame, pixels in open_source(cameras[0][0], None).pictures_of(range(121)):
        Path(f"frames/{frame.number}.jpg").write_bytes(encode_picture(pixels))
    tracked = track("frames", fps=10, tracks=cameras[1][0])
    Path(f"frames/{(lost := Footage(tracked).sightings[1].cover)}.jpg").write_bytes(b"")
    footage = Footage(tracked)
    assert len(footage.sightings) == 3 and lost not in footage.stills and f"frame {lost} is" in footage.warnings[0]


def test_a_folder_of_videos_is_a_gallery_and_one_that_is_damaged_is_named(blobs, capsys):
    (name, *detector), _ = blobs
    Path("videos").mkdir()
    Path("videos", name).hardlink_to(name)
    Path("videos/cut.mp4").write_text("no video")
    cli("match", name, "videos", *detector, *COLOUR, "--fps", 20, "--out", "out")
    printed = capsys.readouterr().out
    assert "cut.mp4 is not a video" in printed and "(group =hall-1, from 0.0 to 4.0 s" in printed
    assert [(row["query_group"], row["gallery_group"]) for row in table("out/matches.csv")] == [
        ("'=hall-1", ""),
        ("", "'=hall-1"),
    ]


def test_the_documented_example_runs(blobs, tiny_detector, monkeypatch):
    for name in ("hall.mp4", "door.mp4"):
        Path(name).hardlink_to(blobs[0][0])
    monkeypatch.setattr("grouprw.follow", partial(follow, detector=str(tiny_detector), **BY_COLOUR), raising=False)
    exec(python_in("docs/following.md"), {})
    assert {row["camera"] for row in table("followed/tracks.csv")} == {"hall", "door"}


def test_a_picture_finds_its_group_in_a_video(cameras):
    hall, door = (track(video, tracks=file) for video, file in zip(*cameras, strict=True))
    footage = Footage(hall)
    seen = footage.cover_of(footage.sightings[0])
    video, file = walk("gate.mp4", [(0, 10, [12, 13]), (20, 220, [14]), (60, 10, [15])], camera=2)
    other = track(video, tracks=file)
    results = Matcher(**BY_COLOUR).match(Photo(pixels_of(seen), seen.boxes), [door, other], top=1)
    (best,) = results.rankings[0].matches
    assert (best.gallery.group, best.gallery.seconds, results.rankings[0].found) == ("=door-2", (3, 7.9), True)
    assert all(seen.people[i] == best.gallery.people[j] for i, j, _ in best.people) and len(best.people) == 3
    results.save("out")
    (row,) = table("out/matches.csv")
    assert row["gallery"].endswith("=door.mp4") and 31 <= int(row["gallery_frame"]) <= 80 and not row["query_frame"]
