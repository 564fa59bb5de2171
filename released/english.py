"""The English of the second release, in which a noun was made from its words alone."""

from ..planners.checks.nouns import indefinite, spelt
from ..planners.english.grammar import noun as Noun
from ..planners.english.grammar import number, plural, singular

__all__ = ["Noun", "indefinite", "number", "plural", "singular", "spelt"]
