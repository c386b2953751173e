"""The compiled arithmetic of a `ScoringNetwork`.

It takes under half the time of NumPy's matrix products, since one history's numbers stay in the processor's cache from
layer to layer. It also gives a candidate exactly the same score in whatever batch it comes.
"""

from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats
from butfor.compiled import Float32Matrix, Record, compiled
from butfor.simd import aligned_zeros, load, store, zeros

# A layer is worked out in blocks of four rows by this many units, whose sums fit in the processor's registers.
_BLOCK_ROWS = 4
_BLOCK_UNITS = 32
_FEATURES_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Layers(Record):
    """The weights of the network that scores candidates, in the form that compiled loops take.

    The fields are those of `ScoringNetwork`. Each is a matrix that is padded with zeros, so that a loop can work on
    whole blocks of numbers and has none left over.
    """

    linear: Float32Matrix
    lowest: Float32Matrix
    highest: Float32Matrix
    first: Float32Matrix
    first_bias: Float32Matrix
    second: Float32Matrix
    second_bias: Float32Matrix
    last: Float32Matrix
    last_bias: Float32Matrix


def padded_to_blocks(weights: Floats) -> Floats:
    """Pad an array of a network's weights with zeros, until its sides are multiples of the size of a block.

    A vector becomes a matrix of one row, and only its length is padded.
    """
    matrix = np.atleast_2d(weights)
    height, width = matrix.shape
    padded = aligned_zeros(_round_up(height, _BLOCK_UNITS) if weights.ndim == 2 else 1, _round_up(width, _BLOCK_UNITS))
    padded[:height, :width] = matrix
    return padded


def new_workspace(layers: Layers, candidates: int) -> tuple[Floats, Floats, Floats]:
    """Allocate the three matrices in which the network scores this many candidates, with a row for each.

    The caller writes the candidates' features into the first. The other two get the outputs of the two hidden layers.
    """
    height = _round_up(candidates, _BLOCK_ROWS)
    return (
        aligned_zeros(height, len(layers.first)),
        aligned_zeros(height, layers.first.shape[1]),
        aligned_zeros(height, layers.second.shape[1]),
    )


@compiled
def score_rows(layers: Layers, features: Float32Matrix) -> Floats:
    """Return the network's score for each row of features."""
    workspace = new_workspace(layers, len(features))
    for row in range(len(features)):
        for column in range(features.shape[1]):
            workspace[0][row, column] = features[row, column]
    scores = np.empty(len(features), np.float32)
    put_scores(scores, layers, workspace, features.shape[1], features.shape[1])
    return scores


def put_scores(
    scores: Floats, layers: Layers, workspace: tuple[Floats, Floats, Floats], width: int, first_shared: int
) -> None:
    """Run the network on the candidates whose features are in a workspace, and write their scores into `scores`.

    The workspace is from `new_workspace`, and each candidate has `width` features. They are clipped in place, to the
    range that they had in training.

    The features from `first_shared` on must be the same for all the candidates, and are multiplied out only once.
    """
    features, first_units, second_units = workspace
    for row in range(len(scores)):
        linear_part = zeros(_FEATURES_AT_ONCE)
        for column in range(0, width, _FEATURES_AT_ONCE):
            inputs = load(features, row, column, _FEATURES_AT_ONCE)
            linear_part += inputs * load(layers.linear, 0, column, _FEATURES_AT_ONCE)
            inputs = np.maximum(inputs, load(layers.lowest, 0, column, _FEATURES_AT_ONCE))
            store(features, row, column, np.minimum(inputs, load(layers.highest, 0, column, _FEATURES_AT_ONCE)))
        scores[row] = np.sum(linear_part) + layers.last_bias[0, 0]

    _put_layer(first_units, features, layers.first, layers.first_bias, width, first_shared)
    _put_layer(second_units, first_units, layers.second, layers.second_bias, len(layers.second), len(layers.second))
    for row in range(len(scores)):
        for unit in range(0, second_units.shape[1], _BLOCK_UNITS):
            outputs = load(second_units, row, unit, _BLOCK_UNITS)
            scores[row] += np.sum(outputs * load(layers.last, 0, unit, _BLOCK_UNITS))


def _put_layer(outputs: Floats, inputs: Floats, weights: Floats, bias: Floats, width: int, first_shared: int) -> None:
    """Work out one hidden layer of the network, which is max(inputs @ weights + bias, 0), and write it to `outputs`.

    Each row has `width` inputs. Those from `first_shared` on must be the same in every row.
    """
    if not len(inputs):
        return
    for unit in range(0, weights.shape[1], _BLOCK_UNITS):
        shared = load(bias, 0, unit, _BLOCK_UNITS)
        for column in range(first_shared, width):
            shared += load(weights, column, unit, _BLOCK_UNITS) * inputs[0, column]
        for block in range(len(inputs) // _BLOCK_ROWS):
            row = block * _BLOCK_ROWS
            first = second = third = fourth = shared
            for column in range(first_shared):
                of_column = load(weights, column, unit, _BLOCK_UNITS)
                first = first + of_column * inputs[row, column]
                second = second + of_column * inputs[row + 1, column]
                third = third + of_column * inputs[row + 2, column]
                fourth = fourth + of_column * inputs[row + 3, column]
            store(outputs, row, unit, np.maximum(first, 0))
            store(outputs, row + 1, unit, np.maximum(second, 0))
            store(outputs, row + 2, unit, np.maximum(third, 0))
            store(outputs, row + 3, unit, np.maximum(fourth, 0))


def _round_up(number: int, step: int) -> int:
    return (number + step - 1) // step * step
