"""Maps that multiply whole vectors, with no form written out. Only the checks that need them load them."""
