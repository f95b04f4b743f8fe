"""`earmark`, at the time in STOPPED_AT. What was stored then has neither expired nor been trimmed."""

import os
import time

time.time = lambda: float(os.environ["STOPPED_AT"])

if __name__ == "__main__":
    from earmark.cli import main

    main()
