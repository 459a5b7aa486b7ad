"""The compiled loops that give adaptive tests. `administer` is the way in."""
