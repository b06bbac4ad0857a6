"""The optimal policy under bounds on the long-run rates of a model's metrics."""
