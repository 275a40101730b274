"""The loops of the SLAYER classifier."""
