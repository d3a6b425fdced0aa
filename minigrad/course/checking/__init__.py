"""Running a student's code on the cases, and reporting what passed."""
