"""Encodings, packings and file formats, which prompt sets, tables and pastes share."""
