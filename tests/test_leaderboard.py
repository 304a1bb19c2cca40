import csv
import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import TINY, cli, metrics, refusal

from grouprw.config.files import read_layer
from grouprw.config.layers import resolve
from grouprw.runs.ablations import ABLATIONS


@pytest.fixture
def write(trained):
    def one(folder, **changes):
        Path("runs", folder).mkdir(parents=True)
        Path("runs", folder, "metrics.json").write_text(json.dumps(metrics(trained) | changes))

    return one


def board(folder="runs"):
    cli("leaderboard", folder)
    return list(csv.DictReader(Path(folder, "leaderboard.csv").read_text().splitlines()))


def test_seeds_are_pooled_repeats_count_once_and_protocols_stay_apart(write, capsys):
    for seed, rank1 in enumerate((70, 80, 90)):
        write(f"seed{seed}", dataset="CSG", seed=seed, rank1=rank1)
    write("again", dataset="CSG", seed=2, rank1=90)
    write("easier", dataset="CSG", protocol="labelled", rank1=99)
    write("detected", dataset="CSG", boxes="detected", rank1=50)
    rows = board()
    assert [(row["protocol"], row["runs"], row["rank1"], row["rank1_sd"]) for row in rows[:3]] == [
        ("default", "3", "80.0", "10.0"),
        ("default, detected boxes", "1", "50.0", ""),
        ("labelled", "1", "99.0", ""),
    ]
    assert {row["source"].split(":")[0] for row in rows[3:]} == {"published"}
    printed = capsys.readouterr().out
    assert printed.count("## CSG") == 3 and printed.count("Published for CSG") == 1 and "96.35" in printed


def test_a_seeming_repeat_with_other_figures_is_never_hidden(write):
    write("first", rank1=70)
    write("second", rank1=40)
    assert [(row["method"], row["rank1"]) for row in board()] == [
        ("tiny", "70.0"),
        ("tiny (folder=runs/second)", "40.0"),
    ]


def test_the_interval_is_over_groups_and_more_seeds_do_not_shrink_it(write):
    for seed in range(4):
        write(f"seed{seed}", seed=seed, by_group=[[4, 4, 4.0], [4, 0, 2.0]] * 50)
    (row,) = board()
    assert [float(row[key]) for key in ("rank1_low", "rank1_high")] == pytest.approx([50 - 9.8, 50 + 9.8], abs=1.5)


def test_recipes_that_share_a_name_are_told_apart_and_names_stay_text(write, trained):
    write("a", name="=<b>|x")
    write("b", name="=<b>|x", recipe=metrics(trained)["recipe"] | {"model.encoder.parts": 8})
    assert {row["method"] for row in board()} == {f"'=<b>|x (model.encoder.parts={parts})" for parts in (2, 8)}
    assert r"=\<b\>\|x" in Path("runs/leaderboard.md").read_text()
    assert "=<b>|x (model.encoder.parts=8)" in ElementTree.parse("runs/cmc.svg").getroot().itertext()


AWKWARD = r"[a] *\input{x} 5% $_^~#& -- <é> 名"


def test_latex_escapes_users_text_and_marks_the_best(write):
    write("a", name=AWKWARD, dataset="CSG", rank1=90)
    write("b", name="other", dataset="CSG", rank1=80)
    board()
    text = Path("runs/leaderboard.tex").read_text()
    assert r"{[}a] {*}\textbackslash{}input\{x\} 5\% \$\_" in text and "U+540D" in text
    assert r"\textbf{90.0}" in text and "& 80.0 " in text and text.count(r"\toprule") == 2
    assert Path("runs/cmc.pdf").read_bytes().startswith(b"%PDF") and "BSC+CM" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles_whatever_the_names(write):
    for seed in range(30):
        write(f"{seed}", name=AWKWARD, dataset="".join(map(chr, range(13 * seed, 13 * seed + 13))))
    board()
    subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "runs/leaderboard.tex"], check=True, input=b"")
    assert Path("leaderboard.pdf").exists()


def test_damaged_folders_are_named_and_skipped(write, capsys):
    assert "no finished runs" in refusal("leaderboard", "runs")
    write("good")
    write("wrong", rank1="high")
    write("cut")
    Path("runs/cut/metrics.json").write_text('{"rank1": 5')
    Path("runs/unfinished").mkdir()
    Path("runs/unfinished/run.json").touch()
    assert [row["runs"] for row in board()] == ["1"]
    assert [line.split("/")[1].split(":")[0] for line in capsys.readouterr().err.splitlines()] == [
        "cut",
        "unfinished",
        "wrong",
    ]


def test_the_leaderboard_needs_no_torch_and_logs_a_table_on_request(write):
    write("good")
    script = "import sys, grouprw.cli.main as cli; cli.main(['leaderboard', 'runs']); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not Path("runs/wandb").exists()
    Path("elsewhere").mkdir()
    with chdir("elsewhere"):  # W&B's own process stays in the folder in which it was first needed
        cli("leaderboard", "../runs", "--out", "out", "--wandb")
    cli("leaderboard", "runs", "--wandb")
    assert len(list(Path("runs/wandb").glob("offline-*/files/media/table/leaderboard*"))) == 1


def test_five_halves_make_one_row(dataset):
    cli("halves", "--config", "covariance", "--data.root", dataset, "--run_dir", "runs", "--wandb.mode", "disabled")
    (row,) = board()
    assert (row["protocol"], row["runs"]) == ("halves", "5") and float(row["mAP_sd"]) > 0


def test_an_ablation_resumes_and_lands_on_the_leaderboard(dataset):
    arguments = "ablate", "modules", *TINY, "--data.root", dataset, "--trainer.max_steps", 1
    cli(*arguments)
    lost, *kept = Path("checkpoints").glob("*/metrics.json")
    lost.unlink()
    times = [path.stat().st_mtime_ns for path in kept]
    cli(*arguments)
    assert lost.exists() and times == [path.stat().st_mtime_ns for path in kept]
    assert {row["method"] for row in board("checkpoints")} == {f"tiny: {name}" for name in ABLATIONS["modules"]}


def test_the_untrained_variants_run_on_learned_features(dataset, trained):
    cli("ablate", "multigrain", "--config", "multigrain", "--ckpt", trained / "last.ckpt", "--wandb.mode", "disabled")
    rows = {row["method"]: row for row in board("checkpoints")}
    assert len(rows) == 10 and rows["multigrain: global on tiny"]["f_score"] == ""
    assert float(rows["multigrain on tiny"]["mAP"]) > float(rows["multigrain: global on tiny"]["mAP"])


@pytest.mark.parametrize("table", ABLATIONS)
def test_the_rows_of_an_ablation_are_valid_and_distinct(table):
    base = read_layer("multigrain" if table in ("multigrain", "iterations") else "csg_vit")
    assert len({str(resolve([base, (table, row)])) for row in ABLATIONS[table].values()}) == len(ABLATIONS[table])


def test_the_literal_row_is_the_papers_config():
    row, paper = (
        resolve([read_layer("csg_vit"), ("", ABLATIONS["paper"]["literal"])]),
        resolve([read_layer("csg_paper")]),
    )
    assert row.model == paper.model and row.data.augment is paper.data.augment is None
