"""What the commands tell of runs: their states, the reasons for them, and their logs."""
