"""Checking. Generated code and columns pass good samples fast; the diagnosis judges the rest."""
