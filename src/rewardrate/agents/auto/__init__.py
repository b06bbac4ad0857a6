"""The `auto` agent. docs/auto.md has its equations and defines the symbols used here."""
