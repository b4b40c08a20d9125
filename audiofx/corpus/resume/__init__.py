"""What a feature folder already holds, and so what a run has left to do."""
