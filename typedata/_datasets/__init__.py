"""Datasets that check every sample, by every route."""
