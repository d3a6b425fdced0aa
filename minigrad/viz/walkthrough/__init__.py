"""`walkthrough`: a page that steps through both passes. Start with `assembly.py`."""
