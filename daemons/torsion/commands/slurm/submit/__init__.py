"""The commands that submit jobs and start steps, and the programs that they hand over to."""
