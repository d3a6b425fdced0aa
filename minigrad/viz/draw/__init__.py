"""`draw`: the graph as a picture. Start with `drawing.py`."""
