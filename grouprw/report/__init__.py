"""Results for people to read: the leaderboard, figures and the page of matches."""
