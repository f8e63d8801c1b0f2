"""What `submit snakemake` has Snakemake's Python run. Its arguments are the settings, then the user's."""

import json
import sys

from moyai_snakemake import Settings, driver

driver.main(Settings(**json.loads(sys.argv[1])), sys.argv[2:])
