"""From one camera's footage to people, their tracks, and who walks together."""
