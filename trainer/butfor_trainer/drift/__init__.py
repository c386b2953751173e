"""Exposure bias and drift, measured as distances between samples of a model's embeddings."""
