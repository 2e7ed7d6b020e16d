"""Faster ways to the values of the plain models."""
