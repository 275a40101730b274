"""Slow, plain versions of the methods, written from their definitions. They return rows."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import pairwise

import numpy as np
from scipy.interpolate import PchipInterpolator, PPoly
from scipy.optimize import brentq

from tests.synthetic import in_output_order, rows_of

REACH = 1 - 1e-6


def areas_of(size, factor):
    return Counter((x // factor, y // factor) for x in range(size[0]) for y in range(size[1]))


def event_count(events, size, factor, threshold):
    areas, threshold = areas_of(size, factor), Fraction(str(threshold))
    excess, out = defaultdict(Fraction), []
    for x, y, t, p in rows_of(events):
        cell = x // factor, y // factor
        excess[cell] += Fraction(2 * p - 1, areas[cell])
        while abs(excess[cell]) >= threshold:
            on = excess[cell] > 0
            excess[cell] -= threshold if on else -threshold
            out.append((*cell, t, int(on)))
    return in_output_order(out)


def lif(events, down):
    """Steps every neuron in float64, with NumPy's exponential."""
    n, dt, factor = down.neuron, down.dt / 1000, down.factor[0]
    width, height, _ = down.output_size
    areas = np.zeros((height, width))
    for (x, y), area in areas_of(down.sensor_size, factor).items():
        areas[y, x] = area
    weights = down.weight.item() * areas.max() / areas
    steps = events["t"] // down.dt
    first, tail = steps[0], round(10 * max(n.tau_syn_exc_ms, n.tau_syn_inh_ms) / dt) + 2
    counts = np.zeros((steps[-1] - first + tail, 2, height, width), np.int16)
    bins = steps - first, events["p"].astype(int), events["y"] // factor, events["x"] // factor
    np.add.at(counts, bins, 1)
    v, (exc, inh, hold), out = np.full(counts.shape[1:], n.v_rest_mv), 0.0 * counts[:3], []
    # What the leak leaves of an input that decays within the step, over what it leaves of its mean.
    times = (np.arange(1000) + 0.5) / 1000 * dt
    kept = np.exp((times - dt) / n.tau_m_ms)
    inputs = np.exp(-times / n.tau_syn_exc_ms), np.exp(-times / n.tau_syn_inh_ms)
    shares = [np.average(kept, weights=each) / kept.mean() for each in inputs]
    if down.synapse == "conductance":
        shares = np.maximum(shares, 0.9)
    for step, count in enumerate(counts, first):
        exc, inh = exc + count * weights, inh + count[::-1] * weights * down.mutual
        e, i = (
            g * tau / dt * -np.expm1(-dt / tau) / n.capacitance_nf
            for g, tau in ((exc, n.tau_syn_exc_ms), (inh, n.tau_syn_inh_ms))
        )
        rate, drives = 1 / n.tau_m_ms, (1, -1)
        if down.synapse == "conductance":
            rate, drives = (
                rate + e + i,
                (n.e_rev_exc_mv - n.v_rest_mv, n.e_rev_inh_mv - n.v_rest_mv),
            )
        pull = rate * n.v_rest_mv + e * drives[0] * shares[0] + i * drives[1] * shares[1]
        v = np.where(hold > 0, n.v_reset_mv, pull / rate + (v - pull / rate) * np.exp(-rate * dt))
        fired = v > n.v_thresh_mv
        v[fired] = n.v_reset_mv
        hold = np.where(fired, -(-round(n.tau_refrac_ms * 1000) // down.dt), hold - 1)
        exc, inh = exc * np.exp(-dt / n.tau_syn_exc_ms), inh * np.exp(-dt / n.tau_syn_inh_ms)
        out += [(x, y, (step + 1) * down.dt, p) for p, y, x in np.argwhere(fired).tolist()]
    return in_output_order(out)


def log_luminance(events, size, factor, threshold, interpolation, mode):
    origin, areas = int(events["t"][0]), areas_of(size, factor)
    end = int(events["t"][-1]) - origin
    steps = defaultdict(lambda: defaultdict(lambda: Counter({0: 0})))
    for x, y, t, p in rows_of(events):
        steps[x // factor, y // factor][x, y][t - origin] += 2 * p - 1
    out = []
    for cell, pixels in steps.items():
        knots = [
            (np.array([*s], float), np.cumsum([*s.values()], dtype=float)) for s in pixels.values()
        ]
        trace = _offline_trace if mode == "offline" else _live_trace
        fired = _firings(*trace(knots, interpolation == "cubic", end), threshold * areas[cell])
        out += [(*cell, origin + math.ceil(time - 1e-6), on) for time, on in fired]
    return in_output_order(out)


def _firings(times, levels, level_at, step):
    """`levels` are at `times`, between which the curve is monotonic, or jumps in no time."""
    fired = 0
    for index, level in enumerate(levels):
        while abs(level - fired * step) >= step - 1e-9:
            on = level > fired * step
            fired += 1 if on else -1
            left, right, target = times[max(index - 1, 0)], times[index], fired * step
            if left < right and abs(level - target) > 1e-9:
                right = brentq(
                    lambda t, a=left, b=target: level_at(t, a) - b, left, right, xtol=1e-9
                )
            yield right, int(on)


def _with_turns(edges, slope_at):
    """Add the places where a curve that is cubic between `edges` turns."""
    if len(edges) < 2:
        return edges
    gaps = np.diff(edges)
    a, b, c = (slope_at(edges[:-1] + share * gaps) for share in (0.25, 0.5, 0.75))
    slopes = [8 * (a - 2 * b + c) / gaps**2, (16 * b - 10 * a - 6 * c) / gaps, 3 * (a - b) + c]
    turns = PPoly(slopes, edges).roots(discontinuity=False, extrapolate=False)
    turns = turns[np.isfinite(turns)]
    nearest = abs(turns[:, None] - edges).min(axis=1)
    return np.union1d(edges, turns[nearest > 1e-4])


def _offline_trace(knots, is_cubic, _):
    times = np.unique(np.concatenate([ts for ts, _ in knots]))
    if is_cubic:
        curves = [PchipInterpolator(ts, levels) for ts, levels in knots if len(ts) > 1]
        still = sum(levels[0] for ts, levels in knots if len(ts) == 1)
        times = _with_turns(times, lambda t: sum(c(t, 1) * (t < c.x[-1]) for c in curves))

    def level_at(t, _=None):
        if is_cubic:
            return sum((c(np.minimum(t, c.x[-1])) for c in curves), still + 0 * t)
        return sum(np.interp(t, *pair) for pair in knots)

    return times, level_at(times), level_at


def _live_curve(ts, levels, is_cubic, end):
    """One pixel as a piecewise polynomial that jumps at its events."""
    starts, cubics = [], []
    for k, (now, following) in enumerate(pairwise([*ts, end + 1.0])):
        cubic = np.zeros(4)
        if k and levels[k] != levels[k - 1]:
            first = 0 if is_cubic else k - 1
            curve = PchipInterpolator(ts[first : k + 1], levels[first : k + 1])
            cubic[:3] = [curve(now, order) / math.factorial(order) for order in (3, 2, 1)]
        starts.append(now)
        cubics.append(cubic + [0, 0, 0, levels[k]])  # noqa: RUF005
        turns = np.roots(np.polyder(cubic))
        turns = sorted(r.real for r in turns if not r.imag and 0 < r.real < following - now)
        for left, right in pairwise([0, *turns, following - now]):
            if abs(offset := np.polyval(cubic, right)) > REACH:
                rest = math.copysign(REACH, offset)
                starts.append(
                    now + brentq(lambda t, c=cubic, r=rest: np.polyval(c, t) - r, left, right)
                )
                cubics.append([0, 0, 0, levels[k] + rest])
                break
    return PPoly(np.transpose(cubics), [*starts, end + 1.0])


def _live_trace(knots, is_cubic, end):
    curves = [_live_curve(*pair, is_cubic, end) for pair in knots]
    edges = np.union1d(np.concatenate([curve.x for curve in curves]), [end])
    edges = _with_turns(edges[edges <= end], lambda t: sum(curve(t, 1) for curve in curves))

    def level_at(t, since):
        """On the pieces that hold at `since`, so that a jump at `t` is not yet in."""
        pieces = [(c, np.searchsorted(c.x, since, "right") - 1) for c in curves]
        return sum(np.polyval(c.c[:, i], t - c.x[i]) for c, i in pieces)

    before = level_at(edges, np.append(0, edges[:-1]))
    return edges.repeat(2), np.column_stack([before, level_at(edges, edges)]).ravel(), level_at
