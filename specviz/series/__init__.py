"""A run over time and by engine: the tables, and the folder in which a watch keeps them."""

# The file that stands for a whole watch. The watcher rewrites it with every window.
WATCH_STATE = "watch.json"
