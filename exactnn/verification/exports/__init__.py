"""Results in the forms that leave the program: evidence files, scripts, SMT-LIB and VNN-COMP result files."""
