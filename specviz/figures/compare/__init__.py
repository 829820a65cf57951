"""The figures and tables of the Compare page."""
