"""Analyses over tiles and steps. They know no operator."""
