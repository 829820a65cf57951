"""What another method would have done with the text of a trace, worked out without running it."""
