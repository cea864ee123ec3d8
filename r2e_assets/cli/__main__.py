import sys

from r2e_assets.cli import main

sys.exit(main())
