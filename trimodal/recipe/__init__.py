"""Recipes: their settings, their files, and the systems that they define."""
