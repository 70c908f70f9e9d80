"""Data for the figure scripts beside this file, and the way they all end."""

import sys

import matplotlib.pyplot as plt
import numpy as np


def multimodal(n=600, spread=0.3, seed=0):
    """Three classes of three clusters each, which no straight lines separate."""
    rng = np.random.default_rng(seed)
    centres = np.array(
        [
            [[-1.6, 1.4], [0.1, 0.0], [1.7, -1.2]],
            [[0.0, 1.6], [1.6, 0.2], [-1.4, -1.5]],
            [[1.5, 1.7], [-1.5, -0.1], [0.2, -1.6]],
        ]
    )
    y = rng.integers(3, size=n)
    return rng.normal(centres[y, rng.integers(3, size=n)], spread), y


def rings(n=600, spread=0.25, seed=0):
    """Three classes in rings around one mean."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    radii, angles = rng.normal(0.6 + y, spread), rng.uniform(0, 2 * np.pi, n)
    return np.c_[radii * np.cos(angles), radii * np.sin(angles)], y


def noisy_axis(noise, n=300, seed=0):
    """Three classes that the first axis separates; the second is noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return np.c_[rng.normal(y, 0.14), rng.normal(0, noise, n)], y


def panels(n_rows, n_columns, size=3.4):
    figsize = (size * n_columns, size * n_rows)
    return plt.subplots(n_rows, n_columns, figsize=figsize, layout="constrained")[1]


def show_or_save():
    """Save the figure to the path on the command line, or show it if there is none."""
    if len(sys.argv) > 1:
        plt.savefig(sys.argv[1])
    else:
        plt.show()
