"""The yardstick where no peer exists: one_pass.py LOG.csv SECONDS.txt

One pass is each person's 2PL log-likelihood at one ability, in NumPy on one thread. Its time goes
to SECONDS.txt. The whole process, which first reads three columns with pyarrow, is the yardstick
for commands.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

names = ["person", "item", "response"]
log = pyarrow.csv.read_csv(
    sys.argv[1], None, None, pyarrow.csv.ConvertOptions(include_columns=names)
)
person, item = (
    np.from_dlpack(log[name].dictionary_encode().combine_chunks().indices) for name in names[:2]
)
sign = 1.0 - 2 * np.from_dlpack(log["response"].fill_null(0).combine_chunks())
theta, slope = np.linspace(-2, 2, person.max() + 1), np.linspace(0.5, 2, item.max() + 1)
intercept = slope - 1

started = time.perf_counter()
np.bincount(person, -np.log1p(np.exp(sign * (slope[item] * theta[person] + intercept[item]))))
Path(sys.argv[2]).write_text(str(time.perf_counter() - started))
