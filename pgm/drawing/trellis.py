"""A chain as a grid of positions and labels, shaded by the marginals, with the best path marked."""

import numpy as np

from pgm.chains.chain import Chain
from pgm.drawing.picture import BAR, FAINT, INK, MARK, Picture, check_size, rounded, text
from pgm.errors import InvalidQuestion

_COLUMN, _ROW = 1.1, 0.7  # inches
_FAINTEST_STEP = 0.01  # a less probable step is left out, so a position has at most 100


def draw_trellis(chain: Chain) -> Picture:
    if len(chain.lengths) != 1 or not len(chain):
        raise InvalidQuestion("a trellis shows one sequence, of at least one position")
    check_size(len(chain) * len(chain.labels), 0)
    marginals, pairs = chain.marginals(), chain.pair_marginals()
    if np.isnan(marginals).any():
        raise InvalidQuestion("the sequence is impossible, so it has no trellis")
    best = [chain.labels.index(label) for label in chain.argmax().assignment]
    is_possible = chain.max_marginals() > -np.inf
    picture = Picture("neato", False, splines="line", outputorder="edgesfirst")

    def place(column: float, row: float) -> str:
        return f"{column * _COLUMN},{-row * _ROW}!"

    widest = max(len(text(label)) for label in chain.labels)
    for row, label in enumerate(chain.labels):
        picture.add_node(
            f"label{row}", text(label), shape="plain", pos=place(-0.45 - 0.06 * widest, row)
        )
    for t, chances in enumerate(marginals):
        picture.add_node(f"t{t}", str(t), shape="plain", pos=place(t, -0.8))
        for row, chance in enumerate(chances):
            outline = {"color": MARK, "penwidth": 2.5} if best[t] == row else {}
            look = {
                "fillcolor": _tint(chance),
                "fontcolor": "white" if chance > 0.65 else INK,
                "fontsize": 10,
                **outline,
            }
            figure = rounded(
                chance, ".2f", 0.01, not is_possible[t, row], is_possible[t].sum() == 1
            )
            picture.add_node(
                f"{t}_{row}",
                text(figure),
                shape="circle",
                width=0.48,
                fixedsize="true",
                pos=place(t, row),
                **look,
            )
    for t, before, after in np.argwhere(pairs >= _FAINTEST_STEP).tolist():
        if [before, after] != best[t : t + 2]:
            picture.add_edge(
                f"{t}_{before}",
                f"{t + 1}_{after}",
                color=FAINT,
                penwidth=0.5 + 6 * pairs[t, before, after],
            )
    for t in range(len(chain) - 1):
        picture.add_edge(f"{t}_{best[t]}", f"{t + 1}_{best[t + 1]}", color=MARK, penwidth=2.5)
    return picture


def _tint(chance: float) -> str:
    return (
        "#"
        + bytes(round(255 + (channel - 255) * chance) for channel in bytes.fromhex(BAR[1:])).hex()
    )
