"""Scoring models on task corpora."""
