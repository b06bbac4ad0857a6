"""Policy selection and rate estimation from logs, with confidence intervals."""
