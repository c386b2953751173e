"""The organic model, which predicts from a person's history what they will turn to next without a recommendation.

This package is the maths alone, and serving and training run the same code. A batch of histories (`histories.py`) is
weighted by recency (`recency.py`), and spread over the model's neighbour tables (`organic.py`, `neighbour_tables.py`)
and the catalogue's words (`content.py`). That gives candidates and their features (`features.py`), from which come the
signals that a version adds to its logits (`signals.py`). The arithmetic is in compiled loops: those of retrieval in
`retrieval_loops.py`, of the features in `feature_loops.py`, of the network in `layers.py`, and of the sparse matrices
in `kernels.py`.

A new item is taken to be like the older ones with the most alike words (`twins.py`). It borrows their links
(`borrowing.py`) and their demand, which live sales then revise (`demand.py`).
"""
