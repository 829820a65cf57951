"""`specviz watch`: follows servers, keeps their counts by window, and raises alarms."""
