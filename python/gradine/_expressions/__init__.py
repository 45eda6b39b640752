"""The expression of each operator. `gradine` exports them all."""
