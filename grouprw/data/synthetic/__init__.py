"""Group scenes composed from single people, real or drawn."""
