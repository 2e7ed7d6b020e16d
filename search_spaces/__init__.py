"""What to run: typed settings, sweep files, draws and the plan of runs."""
