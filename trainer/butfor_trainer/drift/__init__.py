"""Exposure bias and drift, as distances between clouds of embeddings."""
