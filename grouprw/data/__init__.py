"""Views of groups: reading, checking, splitting, cropping and composing them."""
