import sys

from vkq_cli.main import main

sys.exit(main())
