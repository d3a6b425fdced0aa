"""What the static pages share: Python itself, which Pyodide runs in the browser."""
