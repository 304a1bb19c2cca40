"""The multi-granularity paper's equations, slowly and one entry at a time, with the choices in docs/multigrain.md."""

import math
from itertools import combinations, permutations, product

import numpy as np
from scipy.optimize import linprog
from sklearn.neighbors import LocalOutlierFactor


class Group:
    def __init__(self, boxes, features):
        self.n, self.features = len(boxes), features.reshape(len(boxes), -1) / math.sqrt(features.shape[1])
        self.points = (boxes[:, :2] + boxes[:, 2:]) / 2 / math.dist(boxes[:, :2].min(0), boxes[:, 2:].max(0))
        self.direction = self.fit_line() if self.n > 1 else 0
        self.weights = {people: 1.0 for k in (1, 2, 3) for people in permutations(range(self.n), k)}

    def fit_line(self):
        def offsets(pair):
            (x, y), (u, v) = self.points[pair[1]] - self.points[pair[0]], (self.points - self.points[pair[0]]).T
            return np.abs(x * v - y * u) / math.hypot(x, y)

        best = min(map(offsets, combinations(range(self.n), 2)), key=lambda o: ((o > 0.1).sum(), o.sum()))
        inliers = self.points[best <= 0.1]
        x, y = np.linalg.svd(inliers - inliers.mean(0))[2][0]
        return math.atan(y / x)

    def edge(self, i, j):
        """Equations 2 and 3."""
        x, y = self.points[j] - self.points[i]
        length = np.searchsorted(np.geomspace(1 / 32, 1, 10)[1:-1], math.hypot(x, y))
        angle = math.floor((math.atan2(y, x) - self.direction) / (2 * math.pi / 9) + 0.501) % 9

        def window(offset):
            return math.exp(-(offset**2) / 2) if abs(offset) <= 2 else 0

        lengths = np.array([window(k - length) for k in range(9)])
        angles = np.array([sum(window(k - angle + turn) for turn in (-9, 0, 9)) for k in range(9)])
        return np.r_[lengths / np.linalg.norm(lengths), angles / np.linalg.norm(angles)] / math.sqrt(2)

    def sines(self, i, j, k):
        def sine(corner, *ends):
            u, v = self.points[list(ends)] - self.points[corner]
            return math.sin(math.acos(u @ v / np.linalg.norm(u) / np.linalg.norm(v)))

        return np.array([sine(i, j, k), sine(j, i, k), sine(k, i, j)])

    def stability(self):
        """Equations 8 to 11."""
        if self.n == 1:
            return [1.0]
        return -1 / LocalOutlierFactor(math.floor(self.n / 2 + 0.5)).fit(self.points).negative_outlier_factor_

    def reweigh(self, sets):
        """Equations 5, 7 and 12 to 15, from each person's matching set."""
        known = [i for i in range(self.n) if len(sets[i]) > 1]
        saliency = {
            i: sorted(math.dist(self.features[i], x) for x in sets[i])[math.floor(len(sets[i]) / 2 + 0.5) - 1]
            / len(sets[i])
            for i in known
        }
        purity = {i: sum(earth_movers(sets[i], sets[j]) for j in known if j != i) for i in known if len(known) > 1}
        factors = saliency, purity, dict(enumerate(self.stability()))
        self.weights = {
            (i,): np.mean([f[i] / np.mean([*f.values()]) if i in f else 1 for f in factors]) for i in range(self.n)
        }
        for k in range(2, min(self.n, 3) + 1):
            subgroups = list(permutations(range(self.n), k))
            if k == 2:
                omega = np.array([math.exp(0.5 / math.dist(*self.points[list(s)])) for s in subgroups])
                omega /= omega.max()
            else:
                omega = np.array(
                    [math.exp(-np.abs(self.sines(*s) - math.sin(math.pi / 3)).sum() / 0.5) for s in subgroups]
                )
            values = omega + [sum(self.weights[part] for part in combinations(s, k - 1)) / k for s in subgroups]
            self.weights |= dict(zip(subgroups, values / values.mean(), strict=True))


def earth_movers(first, second):
    """Equation 6 as the linear programme that it is."""
    n, m = len(first), len(second)
    limits = np.r_[np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))]
    costs = [math.dist(x, y) for x in first for y in second]
    return linprog(costs, limits, np.ones(n + m), np.ones((1, n * m)), [min(n, m)]).fun / min(n, m)


def tensors(ours, theirs, similarity, settings):
    """H o I o W of equations 16 to 18: one dense tensor of rank 3 for each order that the two views have."""
    shape, candidates = settings.geometry, list(product(range(ours.n), range(theirs.n)))

    def edge(p, q):
        forth, back = (ours.edge(u[0], v[0]) @ theirs.edge(u[1], v[1]) for u, v in ((p, q), (q, p)))
        return (1 - shape) * (similarity[p] + similarity[q]) / 2 + shape * (forth + back) / 2

    orders = min({"finer": 1, "middle": 2, "coarse": 3}[settings.granularity], ours.n, theirs.n)
    found = np.zeros((orders, *[len(candidates)] * 3))
    for k in range(1, orders + 1):
        for chosen in combinations(range(len(candidates)), k):
            matches = [candidates[index] for index in chosen]
            people, partners = zip(*matches, strict=True)
            if len(set(people)) < k or len(set(partners)) < k:
                continue
            value = similarity[matches[0]] if k == 1 else np.mean([edge(*two) for two in combinations(matches, 2)])
            if k == 3:
                value = (1 - shape) * value + shape * (
                    1 - ((ours.sines(*people) - theirs.sines(*partners)) ** 2).sum() / 3
                )
            w, v = ours.weights[people], theirs.weights[partners]
            for entry in permutations(chosen * 3 if k == 1 else chosen):  # a pair fills the whole third axis
                found[k - 1][entry] = value * w * v / (settings.alpha + abs(w - v))
    return found


def walk(layers, n, m, steps):
    """Algorithm 2 to line 23, on the supra-transition tensor of equations 18 and 21."""
    count, size = len(layers), n * m
    supra = np.zeros((count, size) * 3)
    for a, b, c in product(range(count), repeat=3):
        degree = layers[a].sum((1, 2))
        if a == b == c:
            supra[a, :, a, :, a, :] = layers[a] / degree.max()
        else:
            for i in range(size):
                supra[a, i, b, i, c, i] = degree[i] / degree.max() / (size * count)
    x = np.full((count, size), 1 / size)
    for _ in range(steps):
        x = np.einsum("aibjck,bj,ck->ai", supra, x, x)
        x /= x.sum(1, keepdims=True)
        jumps = []
        for layer in x:
            u = np.exp(30 * layer / layer.max()).reshape(n, m)
            square = np.full((max(n, m),) * 2, 1e-16 * math.exp(30) / max(abs(n - m), 1))
            square[: min(n, m)] = u if n <= m else u.T
            for _ in range(5):
                square /= square.sum(0)
                square /= square.sum(1, keepdims=True)
            u = square[:n] if n <= m else square[:m].T
            jumps.append(u.flatten() / u.sum())
        confidence = np.minimum(jumps, x).sum(1)
        x = 0.2 * x + 0.8 * (confidence / confidence.sum()) @ np.array(jumps)
    return x.sum(0).reshape(n, m)


def match(ours, theirs, similarity, settings):
    """Algorithm 2 and equation 26: the mapping and the score."""
    orders = tensors(ours, theirs, similarity, settings)
    layers = orders if settings.matching == "multiorder" else orders.sum(0, keepdims=True)
    x, mapping = walk(layers, ours.n, theirs.n, settings.walk_steps), []
    for i, a in sorted(np.ndindex(x.shape), key=lambda candidate: -x[candidate]):
        if all(i != j and a != b for j, b in mapping):
            mapping.append((i, a))
    kept = [pair for pair in mapping if similarity[pair] >= settings.threshold]
    chosen = [i * theirs.n + a for i, a in kept]
    entries = [order[np.ix_(chosen, chosen, chosen)] for order in orders]
    score = sum(values[values != 0].mean() for values in entries if values.any())
    for side, group in enumerate((ours, theirs)):
        unmatched = set(range(group.n)) - {pair[side] for pair in kept}
        score -= settings.penalty * sum(1 / (1 + math.exp(-group.weights[i,])) for i in unmatched)
    return mapping, score


def scores(queries, gallery, settings):
    """Algorithm 1."""
    everyone = np.vstack([q.features for q in queries]) @ np.vstack([g.features for g in gallery]).T
    usual = {}
    for side, table in ((queries, everyone), (gallery, everyone.T)):
        means = (table.mean(1) - table.mean()) * table.shape[1] / (table.shape[1] + 3) * settings.centred
        usual |= zip(side, np.split(means, np.cumsum([group.n for group in side])), strict=False)

    def centred(q, g):
        return q.features @ g.features.T - usual[q][:, None] - usual[g]

    everyone = np.block([[centred(q, g) for g in gallery] for q in queries])
    for iteration in range(settings.iterations if settings.importance else 1, 0, -1):
        sets, found = {group: [[] for _ in range(group.n)] for group in queries + gallery}, []
        for q, g in product(queries, gallery):
            standard = (centred(q, g) - everyone.mean()) / everyone.std()
            mapping, score = match(q, g, 1 / (1 + np.exp(settings.level - standard)), settings)
            found.append(score)
            for i, a in mapping:
                sets[q][i].append(g.features[a])
                sets[g][a].append(q.features[i])
        if iteration > 1:
            for group, matched in sets.items():
                group.reweigh(matched)
    return np.reshape(found, (len(queries), len(gallery)))
