"""The size of the page of matches, and how long a browser takes to show it."""

import os
import subprocess
from argparse import Namespace
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.harness import race, seconds
from grouprw import Matcher

FLAGS = "--headless", "--disable-gpu", "--disable-background-networking", "--user-data-dir=profile", "--screenshot"


def _open(page: Path) -> None:
    flags = *FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)
    subprocess.run(["chromium", *flags, page.absolute().as_uri()], check=True, capture_output=True)


def page(options: Namespace) -> None:
    """The page for 180 and for 10,000 queries, among the views of the first of --tests. It needs chromium."""
    matcher = Matcher(config="multigrain.yaml")
    gallery = matcher.describe(options.tests[0])
    asked = gallery.descriptions.select(gallery.descriptions.sizes.new_tensor(range(180)))
    matches = matcher.match(replace(gallery, views=gallery.views[:180], descriptions=asked), gallery)
    (blank := Path("blank.html")).touch()
    for count in (180, 10_000):
        rankings = []
        for ranking in islice(cycle(matches.rankings), count):  # a copy of a view counts as another
            query = replace(ranking.query)
            rankings.append(replace(ranking, query=query, matches=[replace(x, query=query) for x in ranking.matches]))
        writing, file = (
            seconds(partial(replace(matches, rankings=rankings).save, str(count))),
            Path(f"{count}/index.html"),
        )
        times = race(options.repeats, page=partial(_open, file), blank=partial(_open, blank))
        print(f"  {count:,} queries: {file.stat().st_size / 1e6:.1f} MB, written in {writing:.0f} s, and shown", end="")
        print(f" {times['page'] - times['blank']:.2f} s later than a blank page")


CASES = [page]
