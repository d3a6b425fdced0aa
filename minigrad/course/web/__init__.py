"""The course as a web page, which runs the same checker in the browser."""
