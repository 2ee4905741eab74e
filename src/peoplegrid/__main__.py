import sys

from peoplegrid.cli import main

sys.exit(main())
