import sys

from lrspark.cli.main import main

sys.exit(main())
