"""Takes one shot for shotloop. Put your experiment in place of the made-up atom number."""

import math
import random
import sys

values = dict(zip(sys.argv[1::2], map(float, sys.argv[2::2]), strict=True))
miss = ((values["--detuning"] + 17) / 8) ** 2 + ((values["--gradient"] - 14) / 6) ** 2
atoms = 1e8 * math.exp(-miss) * random.gauss(1, 0.02)

# Lower is better. You may add `uncer`, or `bad = True`; any other key is logged as a reading.
print("M-LOOP_start")
print(f"cost = {-atoms}")
print(f"atoms = {atoms}")
print("M-LOOP_end")
