"""The parts of the program that integrates factors on one grid for all persons."""
