"""Scores and pictures of an embedding."""
