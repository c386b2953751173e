"""CausE's samples per CPU-second against `implicit`'s BPR: ten million rows, d = 32, one thread.

python -m benchmarks.training_speed
"""

import time
from dataclasses import replace

import numpy as np
from implicit.bpr import BayesianPersonalizedRanking
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.large_log import ITEMS, ROWS, USERS
from benchmarks.reporting import show
from benchmarks.synthetic import impressions
from butfor_trainer.data.reading import build_dataset
from butfor_trainer.fitting.minibatches import minibatches_in_an_epoch
from butfor_trainer.fitting.optimisers import Adam
from butfor_trainer.methods.factorisation import RecipeTrainer
from butfor_trainer.methods.recipes import CAUSE
from butfor_trainer.methods.task import TrainingOptions
from tests.support.logs import as_file_rows

if __name__ == "__main__":
    dataset = build_dataset(map(as_file_rows, impressions(ROWS, USERS, ITEMS)))
    recipe = CAUSE["cause-prod-c"]
    recipe = replace(recipe, architecture=replace(recipe.architecture, dimensions=32))
    matrix = sparse.csr_matrix((np.ones(ROWS, np.float32), (dataset.impressions.user, dataset.impressions.item)))
    with threadpool_limits(1):
        started = time.process_time()
        learner = RecipeTrainer(recipe, dataset, TrainingOptions())
        learner.fit(learner.default_hyperparameters())  # a whole fit, the sorting of its batches included
        ours = ROWS * Adam.steps / minibatches_in_an_epoch(ROWS) / (time.process_time() - started)
        started = time.process_time()
        BayesianPersonalizedRanking(32, iterations=5, num_threads=1, random_state=0).fit(matrix, show_progress=False)
        theirs = matrix.nnz * 5 / (time.process_time() - started)
    show("CausE, million samples a CPU-second", ours / 1e6)
    show("BPR", theirs / 1e6)
    show("CausE / BPR", ours / theirs, "≥", 1.5)
