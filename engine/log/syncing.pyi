"""Offers C functions only."""
