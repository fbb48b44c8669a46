"""Recipes for the makers' quantisers, one file for each."""
