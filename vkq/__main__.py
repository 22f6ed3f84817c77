import sys

from vkq._cli.main import main

sys.exit(main())
