"""The same groups across cameras, and again later under one: what `grouprw follow` runs."""
