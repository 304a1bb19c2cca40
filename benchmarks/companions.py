"""How well companions are found on labelled walking paths, with weights that are fitted on other scenes."""

import configparser
from argparse import Namespace
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.linear_model import LogisticRegression

from grouprw.tracking.companions import group_spells
from grouprw.tracking.encounters import encounters_of
from grouprw.tracking.ground import paths_of
from grouprw.tracking.tracks import read_tracks


def _pairs(groups: list[set[int]]) -> set[frozenset[int]]:
    return {frozenset(pair) for group in groups for pair in combinations(group, 2)}


class Filmed:
    """A MOTChallenge folder whose groups.txt has the tracks of one group on each line. Its `name` is its scene's."""

    def __init__(self, folder: Path) -> None:
        (parser := configparser.ConfigParser()).read(folder / "seqinfo.ini")
        described, tracks = parser["Sequence"], read_tracks(folder / "gt" / "gt.txt")
        self.scene, self.tracks, self.fps = described["name"], tracks, described.getfloat("frameRate")
        self.extent = described.getint("imWidth"), described.getint("imHeight")
        self.paths = paths_of(tracks, np.arange(described.getint("seqLength")) / self.fps, self.extent[0])
        self.encounters, labelled = list(encounters_of(self.paths)), DisjointSet(tracks)
        for line in (folder / "groups.txt").read_text().splitlines():
            for pair in combinations({*map(int, line.split())} & tracks.keys(), 2):
                labelled.merge(*pair)
        self.groups = labelled.subsets()
        self.pairs = _pairs(self.groups)

    def f_score(self, weights: np.ndarray) -> float:
        """Of pairs, with each track in the group, or none, in which it spends most time."""
        groups = defaultdict[int, set[int]](set)
        for track, spells in group_spells(self.encounters, weights).items():
            path, steps = self.paths[track], Counter[int]()
            for start, end, group in spells:
                steps[group] += max(min(end, path.end) - max(start, path.start), 0)
            steps[0] = len(path.places) - steps.total()
            groups[max(steps, key=steps.__getitem__)].add(track)
        found = _pairs([members for group, members in groups.items() if group])
        return 200 * len(found & self.pairs) / (len(found) + len(self.pairs))


def fitted(films: list[Filmed]) -> np.ndarray:
    """Each film's companions weigh the same."""
    met = [(film, each) for film in films for each in film.encounters]
    together = [frozenset(each.pair) in film.pairs for film, each in met]
    model = LogisticRegression(max_iter=500)
    model.fit([each.cues[1:] for _, each in met], together, [100 / len(film.pairs) for film, _ in met])
    return np.r_[model.intercept_, model.coef_[0]]


def companions(options: Namespace) -> None:
    """F1 of the pairs who walk together in each scene of --tests, with weights that are fitted on the others."""
    films, scores = [Filmed(folder) for folder in options.tests], {}
    for scene in sorted({film.scene for film in films}):
        weights = fitted([film for film in films if film.scene != scene])
        scores[scene] = np.mean([film.f_score(weights) for film in films if film.scene == scene])
        print(f"  {scene}: {scores[scene]:.1f}")
    print(f"  mean: {np.mean([*scores.values()]):.1f}. Weights fitted on all: {fitted(films).round(2).tolist()}")


CASES = [companions]
