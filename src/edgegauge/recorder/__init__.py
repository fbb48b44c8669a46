"""Records a program's calls to its runtimes, from inside that program.

This runs under the program's own Python, 3.9 or later, which may not have edgegauge. So it uses
only the standard library and NumPy, and imports its own modules by relative name.
"""
