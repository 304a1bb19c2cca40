"""Encoders turn a person's crop into parts."""
