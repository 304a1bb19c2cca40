"""The page that `match` and `follow` write, which needs no server and no network."""
