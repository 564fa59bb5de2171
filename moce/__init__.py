"""Mixture of Concept Experts: drawing one concept before the rest."""
