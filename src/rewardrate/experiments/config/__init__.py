"""What to run, as plain data. A `Study` expands to one `Trial` for each combination in its grid."""
