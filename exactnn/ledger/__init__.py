"""Proof scripts: the words in which they state claims, and running them. See docs/reference/proof-scripts.md."""

from exactnn.ledger.checks import Checks
from exactnn.ledger.claims import claim, not_checkable
from exactnn.ledger.prove import prove
from exactnn.ledger.records import Ledger

__all__ = ["Checks", "Ledger", "claim", "not_checkable", "prove"]
