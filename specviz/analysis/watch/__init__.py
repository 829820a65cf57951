"""What changed over time and across engines. Diagnosis, the watcher and the page all ask here."""
