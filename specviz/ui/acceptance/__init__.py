"""The parts of the Acceptance page."""
