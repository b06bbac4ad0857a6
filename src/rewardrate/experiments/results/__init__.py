"""Read-only views of finished runs. They reach execution code only through the protocols in `setting`."""
