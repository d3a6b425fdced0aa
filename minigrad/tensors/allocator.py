"""A speed-up for Linux, which changes no result. Importing this file is all that it takes.

The C library's allocator hands large arrays back to the system when they are freed, so every
training step would have to fetch its memory again, page by page. But once it has freed one large
block, it keeps any smaller block for reuse. The largest block that counts is just under 32 MiB.
"""

import numpy as np

np.empty(31 << 20, np.uint8)
