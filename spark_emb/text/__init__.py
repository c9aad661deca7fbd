"""Tokenizers and phrases: Arrow in, Arrow out."""
