"""Small labelled tables, written as users would have them."""

import numpy as np

from hivegate.cli import app


def write_table(path, classes, seed=0):
    """`classes` gives the rows of each. `signal` tells them apart, `noise` does not, and `fixed` never changes."""
    rng = np.random.default_rng(seed)
    lines = [
        f"{10 * number + rng.normal(5, 1):.3f},{rng.random():.3f},7,{name}"
        for number, (name, rows) in enumerate(classes.items())
        for _ in range(rows)
    ]
    path.write_text("\n".join(["signal,noise,fixed,label", *rng.permutation(lines)]) + "\n")
    return path


def run(capsys, *arguments):
    """A command in this process, which has the slow libraries loaded. Gives its standard output."""
    app([str(argument) for argument in arguments], standalone_mode=False)
    return capsys.readouterr().out
