"""`troubleshoot`: find out by experiment why a model does not learn. Start with `report.py`."""
